package statedir

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"snowflaked/api"
)

// format1 is the record of format 1, which was written in place for every tick. Its claims were in a second file.
type format1 struct {
	LastIssuedMs int64 `json:"last_issued_ms"`
	WrittenNs    int64 `json:"written_ns"`
	Details      struct {
		Layout    api.Layout `json:"layout"`
		ClusterID string     `json:"cluster_id"`
		Slots     []api.Slot `json:"slots"`
		Boot      string     `json:"boot"`
		StateFile FileID     `json:"state_file"`
		ClaimFile FileID     `json:"claim_file"`
	} `json:"details"`
}

func decodeFormat1(text []byte) (record, error) {
	old := &format1{}
	err := json.Unmarshal(text, old)
	return record{
		File: old.Details.StateFile, Boot: old.Details.Boot, LastIssuedMs: old.LastIssuedMs, old: old,
		Memo: Memo{Layout: old.Details.Layout, Home: Home{ClusterID: old.Details.ClusterID}, Slots: old.Details.Slots},
	}, err
}

// migrate completes a record that was read in format 1.
func (r *record) migrate(disk Disk, file FileID, intact bool) {
	r.Directory = rand.Text()
	if r.File.Inode == 0 { // it was filled in only with the first claim
		r.File = file
	} else {
		r.Copied = r.old.olderThan(file)
	}
	var stored struct {
		Registry string          `json:"registry"`
		Claims   json.RawMessage `json:"claims"`
	}
	home := &r.Memo.Home
	text, claimFile, err := disk.ReadClaimFile()
	if err != nil || json.Unmarshal(text, &stored) != nil {
		// A clean stop left no claim file. etcd/ was kept when a standalone host joined a cluster, so look inside.
		home.Standalone = home.ClusterID != "" && disk.EtcdHolds(`"id":"`+home.ClusterID+`"`)
		return
	}
	home.Where, home.Standalone = stored.Registry, strings.HasPrefix(stored.Registry, "the embedded etcd ")
	if intact && r.old.leftUntouched(file, claimFile) {
		r.Memo.Claims = stored.Claims
	}
}

// olderThan reports whether a file was born after the record in it was written, which makes it a copy.
// Format 1 kept only the inode number, and a restored backup often gets that again.
func (old *format1) olderThan(file FileID) bool {
	clockWentBack := file.ChangedNs < file.BirthNs
	return old.WrittenNs < file.BirthNs && !clockWentBack
}

// leftUntouched reports whether both files are as their process left them. Format 1 has only change times to show it.
func (old *format1) leftUntouched(stateFile, claimFile FileID) bool {
	const coarsestStamp, slowestWrite = time.Second, 100 * time.Millisecond
	lag := time.Duration(stateFile.ChangedNs - old.WrittenNs)
	claimFile.BirthNs = 0
	return claimFile == old.Details.ClaimFile && -coarsestStamp <= lag && lag <= slowestWrite
}
