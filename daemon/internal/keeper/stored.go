package keeper

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"snowflaked/api"
	"snowflaked/clockguard"
)

const claimsFormat = 1

// storedClaims is the claim file.
type storedClaims struct {
	Format   int     `json:"format"`
	Registry string  `json:"registry"`
	Claims   []claim `json:"claims"`
}

// resume takes up the claims of a process that died, or stopped while etcd was away.
func (k *Keeper) resume() {
	var stored storedClaims
	k.stored = k.State.ResumableClaims()
	if json.Unmarshal(k.stored, &stored) != nil || stored.Format != claimsFormat {
		return
	}
	// A claim means nothing in another cluster. If the flags have changed, it waits until etcd shows its token.
	sameCluster := stored.Registry == k.Store.Name() && (k.ClusterID == "" || strings.EqualFold(k.ClusterID, k.clusterID))
	now := k.Watch.Observe()
	for _, claim := range stored.Claims {
		if !k.plan.pool.Has(claim.Slot) || len(k.seats) == k.Slots {
			continue
		}
		lead := min(max(now.Until(claim.CeilingMs), firstLead), k.plan.reserve)
		k.seats = append(k.seats, &seat{claim: claim, confirmed: sameCluster, foreign: !sameCluster, lead: lead, written: now})
		if sameCluster {
			k.Log.Info("resumed a slot", "slot", claim.String(), "reserved_until", api.FormatTime(utc(claim.CeilingMs)))
		}
	}
}

// store brings the disk up to date. A failure costs no more than a slot after a crash,
// since an older claim is a smaller one, and is tried again in the next round.
func (k *Keeper) store() {
	if !k.joined {
		return
	}
	stored := storedClaims{Format: claimsFormat, Registry: k.Store.Name()}
	memo := clockguard.Memo{Layout: k.plan.layout, ClusterID: k.clusterID}
	for _, seat := range k.seats {
		if seat.confirmed {
			stored.Claims, memo.Slots = append(stored.Claims, seat.claim), append(memo.Slots, seat.Slot)
		}
	}
	old := k.State.Memo()
	for _, slot := range old.Slots {
		if len(memo.Slots) < k.Slots && !slices.Contains(memo.Slots, slot) {
			memo.Slots = append(memo.Slots, slot)
		}
	}
	var err error
	if memo.Layout != old.Layout || memo.ClusterID != old.ClusterID || !slices.Equal(memo.Slots, old.Slots) {
		err = k.State.Remember(memo)
	}
	text, _ := json.Marshal(stored) // nothing in it can fail
	if err == nil && !bytes.Equal(text, k.stored) {
		if err = k.State.StoreClaims(text); err == nil {
			k.stored = text
		}
	}
	if err != nil {
		k.stored = nil
		_ = k.State.EraseClaims() // the old file may name a slot that has been lost since
		k.warning = "cannot store the claim (" + err.Error() + "), so a crash would cost a slot; free or repair the state directory's disk"
	}
}
