package keeper

import (
	"encoding/json"
	"slices"
	"time"

	"snowflaked/api"
	"snowflaked/clockguard/statedir"
	"snowflaked/daemon/internal/claim"
	"snowflaked/daemon/internal/health"
	"snowflaked/daemon/internal/tally"
	"snowflaked/registry/record"
)

// resume takes up the stored claims, and returns the memo with all that follows from the state's origin.
func (k *Keeper) resume(memo statedir.Memo) statedir.Memo {
	origin, standalone := k.State.Origin(), memo.Home.Standalone
	if standalone && claim.IsCopy(origin, standalone) {
		memo.Loss = string(evidenceOfCopy(origin))
		memo.Avoid, memo.Slots = slices.Concat(memo.Slots, memo.Avoid[:min(len(memo.Avoid), MaxSlots)]), nil
		k.Log.Error(health.Loss{Evidence: tally.Evidence(memo.Loss)}.String() + "; freezing the counters, and taking another slot")
	}
	if claim.IsStrayEtcd(origin) {
		memo.Loss = string(tally.StateFileLost)
		k.Log.Error(health.Loss{Evidence: tally.Evidence(memo.Loss)}.String() + "; freezing the counters")
	}
	if !origin.IsOriginal() {
		k.doubtful, memo.Identities = memo.Identities, nil
	}
	var stored []claim.Claim
	if json.Unmarshal(memo.Claims, &stored) != nil {
		stored = nil
	}
	resumed := 0
	for _, c := range stored {
		c, kept := claim.Resume(c, origin, standalone)
		if kept && c.Standing != claim.Retired {
			if k.plan.pool.Has(c.Slot) && resumed < k.Slots {
				resumed++
			} else {
				c, kept = claim.Abandon(c, standalone)
			}
		}
		if kept {
			k.takeUp(c)
		}
	}
	memo.Claims = encode(k.claims())
	return memo
}

func evidenceOfCopy(origin statedir.Origin) tally.Evidence {
	switch {
	case !origin.HasEtcd:
		return tally.EtcdFolderLost
	case origin.RolledBack:
		return tally.DirectoryRolledBack
	}
	return tally.DirectoryCopied
}

func (k *Keeper) takeUp(c claim.Claim) {
	if k.Standalone && k.membership == presumed {
		c = claim.ExtendAlone(c, claim.Wanted(k.plan.layout, k.now.WallMs(), k.plan.reserve))
	}
	k.held = append(k.held, &heldSlot{Claim: c, lead: k.plan.reserve, written: k.now})
	if k.membership == presumed && (c.Usable() || c.Standing == claim.Doubted) {
		k.Log.Info("resumed a slot", "slot", c.String(), "reserved_until", api.FormatTime(time.UnixMilli(c.CeilingMs)))
	}
}

func (k *Keeper) claims() (claims []claim.Claim) {
	for _, held := range k.held {
		claims = append(claims, held.Claim)
	}
	return claims
}

func encode(claims []claim.Claim) json.RawMessage {
	if len(claims) == 0 {
		return nil
	}
	text, _ := json.Marshal(claims) // nothing in it can fail
	return text
}

// store brings the disk up to date. If the disk is stalled, a crash costs no more than a slot,
// since an older claim is a smaller one. If it fails, the issuer refuses.
func (k *Keeper) store() {
	var inUse []api.Slot
	for _, span := range k.spans() {
		inUse = append(inUse, span.Slot)
	}
	changed := k.State.Update(func(memo *statedir.Memo) {
		if len(inUse) == k.Slots {
			memo.Avoid = nil
		}
		for _, slot := range memo.Slots {
			if len(inUse) < k.Slots && !slices.Contains(inUse, slot) {
				inUse = append(inUse, slot)
			}
		}
		memo.Claims, memo.Slots = encode(k.claims()), inUse
	})
	if k.followClock() || changed {
		_ = k.Flush() // State tries again, and reports how it fares
	}
}

// followClock tells the state whether IDs may be issued at this setting of the clock.
func (k *Keeper) followClock() (changed bool) {
	unspent := slices.ContainsFunc(k.spans(), func(span claim.Span) bool { return k.now.WallMs() <= span.CeilingMs })
	return k.State.FollowClock(k.now.Reading, unspent && k.now.Leap == 0)
}

// distrustClaims keeps the next process from issuing before it meets what is ending this one.
func (k *Keeper) distrustClaims() {
	if len(k.spans()) == 0 {
		return
	}
	standalone := k.State.Memo().Home.Standalone
	k.held = slices.DeleteFunc(k.held, func(held *heldSlot) bool {
		var kept bool
		held.Claim, kept = claim.Abandon(held.Claim, standalone)
		return !kept
	})
	k.store()
}

// noteView stores what the next process must know of the era. It is called from any goroutine.
func (k *Keeper) noteView(view record.ClusterView) {
	k.State.Update(func(memo *statedir.Memo) {
		memo.Era, memo.EtcdID = json.RawMessage(record.Encode(view.Era)), view.EtcdID
	})
	if k.OnView != nil {
		k.OnView(view)
	}
}

// SeenOf reads what a state directory has stored of etcd.
func SeenOf(stored statedir.Seen) record.Seen {
	seen := record.Seen{Era: stored.Era, Revision: stored.Revision, LogIndex: stored.LogIndex, ReserveMs: stored.ReserveMs}
	_ = json.Unmarshal(stored.Writes, &seen.Writes) // format 2 has none
	return seen
}

func (k *Keeper) storeSeen(seen record.Seen) {
	stored := statedir.Seen{Era: seen.Era, Revision: seen.Revision, LogIndex: seen.LogIndex, ReserveMs: seen.ReserveMs}
	if len(seen.Writes) > 0 {
		stored.Writes, _ = json.Marshal(seen.Writes) // nothing in it can fail
	}
	k.State.RecordSeen(stored)
}
