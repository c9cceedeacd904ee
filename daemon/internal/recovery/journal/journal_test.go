package journal

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"snowflaked/clockguard"
	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
	"snowflaked/registry/counters"
	"snowflaked/registry/record"
)

// host is a state directory, and the journal of its latest process.
type host struct {
	*testing.T
	*Journal
	disk     statedirtest.Disk
	lives    int
	era      string
	revision int64
	// hung, if set, holds every write of the journal until it is closed.
	hung atomic.Pointer[chan struct{}]
}

type hangingFile struct {
	statedir.File
	host *host
}

func (f hangingFile) wait() {
	if hung := f.host.hung.Load(); hung != nil {
		<-*hung
	}
}

func (f hangingFile) Append(durable bool, data []byte) error {
	f.wait()
	return f.File.Append(durable, data)
}

func (f hangingFile) Replace(durable bool, write func(io.Writer) error) error {
	f.wait()
	return f.File.Replace(durable, write)
}

func (*host) Read() clockguard.Reading { return clockguard.Reading{} }

func (h *host) identity() string { return "life" + strconv.Itoa(h.lives) }

func withHost(t *testing.T, test func(*host)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := &host{T: t, era: "era", revision: 10}
		h.start()
		h.Settle(record.Write{Era: h.era})
		synctest.Wait() // a test's fault must not meet this write
		test(h)
	})
}

func (h *host) start() {
	synctest.Wait()
	state, err := statedir.Load(&h.disk, h)
	if err != nil {
		h.Fatal(err)
	}
	h.lives++
	h.Journal = Open(hangingFile{h.disk.File(FileName), h}, state, h.identity)
	if err := state.Begin(statedir.Memo{}); err != nil {
		h.Fatal(err)
	}
	state.RecordSeen(statedir.Seen{Era: h.era})
	if err := state.Flush(); err != nil {
		h.Fatal(err)
	}
	h.confirm(1)
}

// confirm shows the journal a backup that has got so far, and that lacks the process's entry on the list.
func (h *host) confirm(revision int64) {
	h.Observe(record.ClusterView{
		History: record.History{Era: record.Era{ID: h.era}}, Self: record.Presence{Identity: h.identity()},
		Backups: []record.Backup{{BackupKey: record.BackupKey{Confirmed: record.Write{Era: h.era, Revision: revision}}}},
	})
	synctest.Wait()
}

func (h *host) update(names ...string) (updated counters.Updated) {
	h.revision++
	updated.Write, updated.Before = record.Write{Era: h.era, Lane: h.identity() + "/0", Revision: h.revision}, make([]record.Counter, len(names))
	for _, name := range names {
		updated.Counters = append(updated.Counters, record.Counter{CounterKey: record.CounterKey{Name: name}, Exists: true, Value: h.revision, Writes: 1})
	}
	return updated
}

func (h *host) count(names ...string) {
	if _, kept := h.Add(h.update(names...)); !kept {
		h.Fatal("a write was not kept")
	}
}

// expect takes whether the host answers for its first process, and the values that it reports.
func (h *host) expect(answers bool, values ...int64) record.Report {
	h.Helper()
	report, writes := h.Report("a later era")
	var got []int64
	for _, written := range writes {
		got = append(got, written.Value)
	}
	if slices.Sort(got); slices.Contains(report.Answers, "life1") != answers || !slices.Equal(got, values) {
		h.Fatalf("it reports %+v and %v", report, got)
	}
	return report
}

func TestLastWritesSurviveACrashAndAreDroppedOnceConfirmed(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		h.count("b")
		h.count("a")
		h.start()
		h.expect(true, 12, 13)
		if h.confirm(12); h.expect(true, 13).Needs.Revision != 12 {
			h.Error("it does not need what it has dropped")
		}
	})
}

func TestAttemptIsReportedUntilItIsResolvedOrDisplaced(t *testing.T) {
	withHost(t, func(h *host) {
		attempt := func(name string, from int64) (resolve func()) {
			return h.Attempt([]record.Counter{{Exists: true, Value: from}}, h.update(name).Counters)
		}
		attempt("raised", 1)
		attempt("refused", 100)()
		attempt("unanswered", 100)
		time.Sleep(time.Hour)
		h.confirm(99)
		h.expect(true, 13)
		for range 2 { // from the appended file, and from the rewritten one
			h.start()
			h.expect(true, 13)
		}
		var latest []int64
		for range maxAttempts {
			attempt("later", 1000)
			latest = append(latest, h.revision)
		}
		h.expect(true, latest...)
	})
}

func TestStopSurvivesAReboot(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		if err := h.Close(time.Second); err != nil {
			h.Fatal(err)
		}
		h.disk.Reboot()
		h.start()
		h.expect(true, 11)
	})
}

func TestPowerCutForgetsAllButTheEra(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		h.disk.Reboot()
		h.era = "another history"
		state, _ := statedir.Load(&h.disk, h)
		h.Journal = Open(h.disk.File(FileName), state, h.identity)
		if report := h.expect(false); !report.Forgot || report.Needs.Era != "era" {
			h.Errorf("%+v", report)
		}
	})
}

func TestCrashInTheMiddleOfAWriteLosesOnlyThatWrite(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		h.disk.Files.Set(FileName, append(slices.Clone(h.disk.Files.Get(FileName)), 90, 0, 0, 0, 1, 2, 3, 4, '{'))
		h.start()
		h.count("b")
		h.start()
		h.expect(true, 11, 12)
	})
}

func TestFileThatLacksAnAcknowledgedWriteAnswersForNobody(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		earlier := h.disk.Files.Get(FileName)
		h.count("b")
		h.state.RecordSeen(h.state.Seen()) // as each answer of etcd does
		h.disk.Files.Set(FileName, earlier)
		h.start()
		h.expect(false, 11)
	})
}

func TestFullDisk(t *testing.T) {
	for name, freed := range map[string]bool{"until a crash": false, "for a while": true} {
		t.Run(name, func(t *testing.T) {
			withHost(t, func(h *host) {
				h.disk.Files.Fail(syscall.ENOSPC)
				if h.count("a"); h.Failure() == nil {
					h.Error("it shows no failure")
				}
				synctest.Wait()
				h.expect(true, 11)
				if h.disk.Files.Fail(nil); freed {
					h.confirm(1)
					h.start()
					h.expect(true, 11)
				} else {
					h.start()
					h.expect(false, 11) // the half that was written has it
				}
			})
		})
	}
}

func TestHungDiskHoldsUpOneReplyBrieflyAndIsNotTakenForWritten(t *testing.T) {
	withHost(t, func(h *host) {
		synctest.Wait()
		hung, began := make(chan struct{}), time.Now()
		defer close(hung)
		h.hung.Store(&hung)
		for range 100 {
			h.count("a")
		}
		if waited := time.Since(began); waited > writePatience || h.Close(time.Second) == nil {
			h.Errorf("the replies waited %s, or the stop did not fail", waited)
		}
		h.hung.Store(nil)
		h.start()
		h.expect(false)
	})
}

// Each write of the file hangs for a while, and further replies leave before it lands.
func TestFileShowsALapseOnlyOnceItHasEveryWriteOfIt(t *testing.T) {
	withHost(t, func(h *host) {
		hung := make(chan struct{})
		defer close(hung)
		h.hung.Store(&hung)
		lapses := map[Lapse]int64{}
		for _, failure := range []error{nil, syscall.ENOSPC, nil, nil} {
			for range 2 {
				added, _ := h.Add(h.update("a"))
				synctest.Wait()
				lapses[added.Lapse] = h.revision
			}
			h.disk.Files.Fail(failure)
			hung <- struct{}{}
			synctest.Wait()
			onDisk := &Journal{file: h.disk.File(FileName), counts: map[string]int64{}}
			onDisk.load()
			for lapse, last := range lapses {
				if has := onDisk.updates.last(h.era).Revision; has < last && onDisk.counts["life1"] >= lapse.Updates {
					h.Fatalf("the file ends at %d and shows %v, though %v went on to %d", has, onDisk.counts, lapse, last)
				}
			}
		}
	})
}

func TestPastTheCapTheHostHasForgottenUntilABackupHasItAll(t *testing.T) {
	withHost(t, func(h *host) {
		names := make([]string, MaxNames+1)
		for n := range names {
			names[n] = strconv.Itoa(n)
		}
		h.count(names...)
		h.start()
		if report := h.expect(true); !report.Forgot || report.Needs.Revision != h.revision {
			h.Errorf("%+v", report)
		}
		if h.confirm(h.revision); h.expect(true).Forgot {
			h.Error("it has still forgotten")
		}
	})
}

func TestSizeFollowsTheNamesAndNotTheWrites(t *testing.T) {
	names := make([]string, 100)
	for n := range names {
		names[n] = strconv.Itoa(n)
	}
	withHost(t, func(h *host) {
		largestIn := func(writes int) (size int) {
			for range writes / len(names) {
				h.count(names...)
				size = max(size, len(h.disk.Files.Get(FileName)))
			}
			return size
		}
		if early, late := largestIn(leastOutdated*5/4), largestIn(leastOutdated*2); late > early*5/4 {
			h.Errorf("it has grown from %d to %d bytes", early, late)
		}
	})
}

func TestCompactionKeepsTheWritesThatMayShowAFork(t *testing.T) {
	names := make([]string, leastOutdated/10)
	for n := range names {
		names[n] = strconv.Itoa(n)
	}
	withHost(t, func(h *host) {
		for range 30 {
			h.count(names...)
		}
		if h.start(); len(h.Writes(h.era)) != 30 || h.updates.changes >= 30*len(names) {
			h.Errorf("it has %d writes and %d changes", len(h.Writes(h.era)), h.updates.changes)
		}
	})
}

func TestWriteOfAnIdentityThatHasEndedIsNotKept(t *testing.T) {
	withHost(t, func(h *host) {
		late := h.update("a")
		h.lives++
		if _, kept := h.Add(late); kept {
			h.Error("it was kept")
		}
	})
}

func TestWritesOfAnEarlierEraStayUntilTheyArePutBack(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		h.era = "next"
		h.count("a")
		h.confirm(100)
		h.start()
		h.expect(true, 11, 12)
		h.Settle(record.Write{Era: h.era})
		h.confirm(100)
		h.expect(true)
	})
}

func TestTheNextProcessRemembersAWriteThatOnlyTheJournalHas(t *testing.T) {
	withHost(t, func(h *host) {
		h.count("a")
		h.count("b")
		synctest.Wait()
		state, err := statedir.Load(&h.disk, h)
		if err != nil {
			t.Fatal(err)
		}
		Open(h.disk.File(FileName), state, h.identity)
		var writes []record.Write
		if err := json.Unmarshal(state.Seen().Writes, &writes); err != nil || len(writes) != 1 || writes[0].Revision != h.revision {
			h.Errorf("it remembers %v (%v)", writes, err)
		}
	})
}
