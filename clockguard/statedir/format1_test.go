package statedir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"snowflaked/api"
)

// testdata/format1 was left by a standalone daemon of format 1 that was killed, without its etcd/.
const (
	fixtureClusterID = "768480be83c55a6846ec3f2e5eea0b7f"
	fixtureIssuedMs  = 1798804943389
	fixtureToken     = "a7be14072fa09dcc22231f31d30fbf28"
)

func withFixture(t *testing.T) *machine {
	m := newMachine(t)
	must(t, os.CopyFS(m.path, os.DirFS("testdata/format1")))
	return m
}

// inPlace rewrites the record as its daemon would have, had it run on these very files and in this boot.
func (m *machine) inPlace() {
	_, err := m.load()
	must(m.t, err)
	data, state, err := m.Read()
	must(m.t, err)
	_, claims, _ := m.ReadClaimFile() // a clean stop leaves none
	claims.BirthNs = 0
	claimsText, err := json.Marshal(claims)
	must(m.t, err)
	text := strings.Fields(string(data))[0]
	text = regexp.MustCompile(`"written_ns":\d+`).ReplaceAllString(text, fmt.Sprint(`"written_ns":`, state.ChangedNs+500e6))
	text, _, _ = strings.Cut(text, `"boot"`)
	m.pour(withChecksums(fmt.Sprintf(`%s"boot":"","state_file":{"device":%d,"inode":%d},"claim_file":%s}}`, text, state.Device, state.Inode, claimsText)))
}

func TestFormatOneOpensWholeAndIsKnownForACopy(t *testing.T) {
	m := withFixture(t)
	for _, migrating := range []bool{true, false} {
		state := m.start()
		memo, home := state.Memo(), Home{ClusterID: fixtureClusterID, Where: "the embedded etcd under /snowflaked/", Standalone: true}
		if memo.Home != home || memo.Layout != api.DefaultLayout() || fmt.Sprint(memo.Slots) != "[31/31]" || memo.Claims != nil {
			t.Errorf("got %+v", memo)
		}
		if state.LastIssuedMs() != fixtureIssuedMs+2000 || state.Origin().Copied != migrating {
			t.Errorf("got %d and %+v", state.LastIssuedMs(), state.Origin())
		}
	}
	if names, _ := os.ReadDir(m.path); len(names) != 1 {
		t.Errorf("the directory holds %v", names)
	}
}

func TestAKilledDaemonOfFormatOneLeavesItsClaim(t *testing.T) {
	m := withFixture(t)
	m.inPlace()
	state := m.start()
	if state.Origin() != (Origin{SameBoot: true, SameDevice: true}) || state.LastIssuedMs() != fixtureIssuedMs || !bytes.Contains(state.Memo().Claims, []byte(fixtureToken)) {
		t.Errorf("got %+v, %d, %s", state.Origin(), state.LastIssuedMs(), state.Memo().Claims)
	}
}

func TestAStoppedDaemonOfFormatOneIsStandaloneOnlyIfItsEtcdHasItsCluster(t *testing.T) {
	for id, want := range map[string]bool{fixtureClusterID: true, "the one it had before it joined": false} {
		m := withFixture(t)
		database := filepath.Join(m.path, etcdData)
		must(t, os.Remove(filepath.Join(m.path, claimName)))
		must(t, os.MkdirAll(filepath.Dir(database), 0o700))
		must(t, os.WriteFile(database, fmt.Appendf(make([]byte, 1<<20-20), `{"format":1,"id":%q}`, id), 0o600))
		m.inPlace()
		if state := m.start(); state.Memo().Home != (Home{ClusterID: fixtureClusterID, Standalone: want}) || state.Origin().Copied {
			t.Errorf("%s: got %+v and %+v", id, state.Memo().Home, state.Origin())
		}
	}
}

// A restored file often gets the old inode number: it is poured into a later file, or ext4 gives the number out again.
func TestABackupOfFormatOneIsACopyEvenUnderItsOldInodeNumber(t *testing.T) {
	for name, c := range map[string]struct {
		born, changed int64 // after the record was written
		copied        bool
	}{
		"the original":                 {born: -5e9},
		"the original, after chown":    {born: -5e9, changed: 5e9},
		"the original, clock set back": {born: 5e9},
		"a restored backup":            {born: 5e9, changed: 5e9, copied: true},
	} {
		const writtenNs = issuedMs * 1e6
		stored, _, err := decodeState(withChecksums(fmt.Sprintf(`{"format":1,"written_ns":%d,"details":{"state_file":{"inode":7}}}`, int64(writtenNs))))
		must(t, err)
		m := newMachine(t)
		_, err = m.load()
		must(t, err)
		stored.migrate(m, FileID{Inode: 7, BirthNs: writtenNs + c.born, ChangedNs: writtenNs + c.changed}, true)
		if stored.Copied != c.copied {
			t.Errorf("%s: copied is %t", name, stored.Copied)
		}
	}
}
