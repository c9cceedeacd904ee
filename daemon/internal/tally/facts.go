package tally

import (
	"math"
	"slices"

	"snowflaked/registry/record"
)

// maxAnswers bounds a report. An earlier identity can stay on the list long after its successor has come.
const maxAnswers = 16

// Facts is what a host keeps beside its unconfirmed writes, for rules 11, 17 and 18. record.Report explains the fields that it shares.
type Facts struct {
	Answers   []string     `json:"answers,omitempty"`
	Needs     record.Write `json:"needs,omitzero"`
	Strangers []string     `json:"strangers,omitempty"`
	Forgot    bool         `json:"forgot,omitempty"`
	Followed  bool         `json:"followed,omitempty"`
	// FollowedIn is set while the host is in touch with a frozen etcd. Followed then holds for that era alone:
	// if the host stops, the freeze may end and others may count before a further loss.
	FollowedIn string `json:"followed_in,omitempty"`
	// Settled is the latest write from which on etcd is known to have all that the host knew from earlier eras.
	Settled record.Write `json:"settled_from,omitzero"`
	// Unbacked is an era in whose refill newcomers were admitted while no backup followed, until the next one begins.
	Unbacked string `json:"unbacked,omitempty"`
	// Wanting is likewise one whose refill has found updates that its backup does not account for.
	Wanting string `json:"wanting,omitempty"`
	// Following is the era of this process's last view if its backup was confirmed, or was waiting for the thaw.
	Following string `json:"-"`
}

// AnyOf returns a write that every backup of an era has, and none of another history.
func AnyOf(era string) record.Write { return record.Write{Era: era, Revision: 1} }

// Observe takes an examined view. It returns the write up to which the host may drop its own, or the zero one.
func (f *Facts) Observe(view record.ClusterView) (confirmed record.Write) {
	self := view.Self
	if !slices.Contains(f.Answers, self.Identity) {
		f.Answers = append(slices.Clone(f.Answers[max(len(f.Answers)-maxAnswers, 0):]), self.Identity)
	}
	for _, era := range []*string{&f.Unbacked, &f.Wanting} {
		if *era != "" && *era != view.Era.ID {
			f.Needs, *era = Later(f.Needs, AnyOf(*era)), ""
		}
	}
	if f.Needs = Needs(f.Needs, view); view.Refilling() && !view.Settling {
		f.Unbacked = view.Era.ID
	}

	if !view.Refilling() {
		f.Strangers = nil
	}
	f.observeOwnBackup(view)

	if confirmed = Confirmed(view); confirmed.Revision == 0 || view.Refilling() || f.Settled.Era != view.Era.ID {
		return record.Write{}
	}
	f.Forgot = f.Forgot && confirmed.Revision < f.Needs.Revision
	return confirmed
}

func (f *Facts) observeOwnBackup(view record.ClusterView) {
	era := view.Era.ID
	lostWhileFollowing := f.Following != "" && f.Following != era
	followed := lostWhileFollowing || f.Followed && (f.FollowedIn == "" || f.FollowedIn == era)
	f.Followed, f.FollowedIn, f.Following = false, "", ""
	if own, _ := view.OwnBackup(); own.Confirmed.Revision != 0 {
		f.Following = era
	} else if followed && view.FrozenByLoss() {
		f.Followed, f.FollowedIn, f.Following = true, era, era
	}
}

// HearOutcome keeps a further loss from ending a freeze by taking the evidence (rule 7).
func (f *Facts) HearOutcome(era string, refill record.Refill) {
	if refill.Era != era || refill.Backup.Era == "" {
		return
	}
	if f.Wanting, f.Strangers = "", refill.Strangers; refill.Unaccounted {
		f.Wanting = era
	}
}

// HearReports takes the reports of a freeze. own is how far the host's backup has got.
// What they need beyond it the host then needs too, since their hosts may go while another is still missing (rule 7).
func (f *Facts) HearReports(reports []record.Report, own record.History) {
	for _, report := range reports {
		needs := record.Write{Era: report.Needs.Era, Revision: report.Needs.Revision}
		if own.Era.ID == "" || Has(own, needs) || f.Needs.Era != own.Era.ID && !Has(own, f.Needs) {
			continue
		}
		if needs.Era != own.Era.ID { // no backup of this era will do
			needs = record.Write{Era: own.Era.ID, Revision: math.MaxInt64}
		}
		f.Needs = Later(f.Needs, needs)
	}
}

// NoteEtcdAway is for when etcd does not answer. If the host then stops, its backup has not ended for that reason.
func (f *Facts) NoteEtcdAway() {
	if f.Following != "" {
		f.Followed, f.FollowedIn = true, ""
	}
}

// Forget is for facts and writes that may be incomplete. The host then answers for no earlier process,
// and still needs what it needed. era is the one that its state file knows.
func (f *Facts) Forget(era record.Era) {
	f.Answers, f.Followed, f.Forgot = nil, false, true
	if era.ID != "" && !era.FrozenByLoss() && !f.areAheadOf(era) {
		f.Needs = Later(f.Needs, AnyOf(era.ID))
	}
}

// areAheadOf reports whether the facts are of a later era than a state file knows, as when that could not be written.
func (f *Facts) areAheadOf(era record.Era) bool {
	return f.Needs.Era != "" && f.Needs.Era != era.ID && !slices.Contains(era.Earlier, f.Needs.Era)
}

// NeedAllSeen is for a host that counts and has forgotten. It may have counted while no backup followed, as far as its state file has seen.
// If that is into a refill, no earlier backup will do.
func (f *Facts) NeedAllSeen(era record.Era, seen record.Seen) {
	if seen.Era == era.ID && f.areAheadOf(era) {
		return
	}
	var last record.Write
	for _, write := range seen.Writes { // a revision alone could be met by another history
		if write.Revision > last.Revision {
			last = write
		}
	}
	last.Era, last.Revision = seen.Era, max(last.Revision, seen.Revision, 1)
	f.Needs = Later(f.Needs, last)
}

// Report returns the part of a report that follows from the facts.
func (f *Facts) Report() record.Report {
	return record.Report{Answers: f.Answers, Needs: f.Needs, Strangers: f.Strangers, Forgot: f.Forgot, Followed: f.Followed}
}
