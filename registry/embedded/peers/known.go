package peers

import "slices"

// known is what a host remembers of the members.
type known struct {
	Format int `json:"format"`
	// Name stays as --join is edited, since a host takes another name for another cluster.
	Name      string    `json:"name"`
	Join      []Address `json:"join"`
	EtcdID    uint64    `json:"etcd_id"`
	Now       voting    `json:"now"`
	Importing []Address `json:"importing,omitempty"`
	// Left lists the etcds that the host has left, and Before is how the last of them voted.
	Left   []uint64 `json:"left,omitempty"`
	Before voting   `json:"before,omitzero"`
}

type voting struct {
	Voters []Address `json:"voters"`
	// IDs tells a member from one that has taken its place at the same address.
	IDs []uint64 `json:"ids"`
	// Self is set if this host's own member was seen to be one of them.
	Self bool `json:"self,omitempty"`
	// Unread is set if they had a quorum while the daemon had not yet read from them.
	Unread bool `json:"unread,omitempty"`
}

func (k known) endpoints() (urls []string) {
	addresses := k.Now.Voters
	if len(addresses) == 0 {
		addresses = k.Join
	}
	for _, address := range addresses {
		urls = append(urls, address.ClientURL())
	}
	return urls
}

// mayUse reports whether a host may use a member's etcd.
//
// Of two, a new host takes the one with more members. It never goes back to one that it has left. It leaves the one that it knows only for a later generation,
// or once most of that one's members answer without its data and none answers with it.
func (k known) mayUse(hello Hello, survey Survey) bool {
	switch {
	case slices.Contains(k.Left, hello.EtcdID):
		return false
	case k.EtcdID == 0:
		return !slices.ContainsFunc(survey.All(), func(rival Hello) bool {
			return rival.Healthy && rival.EtcdID != hello.EtcdID && !survey.IsSuperseded(rival.EtcdID) &&
				len(survey.WithData(rival.EtcdID)) >= len(survey.WithData(hello.EtcdID))
		})
	case hello.EtcdID == k.EtcdID || slices.Contains(hello.Superseded, k.EtcdID):
		return true
	}
	answering := slices.DeleteFunc(slices.Clone(k.Now.Voters), func(voter Address) bool { return survey.Silent[voter] != nil })
	stillThere := slices.ContainsFunc(survey.All(), func(h Hello) bool { return h.HasData && h.EtcdID == k.EtcdID })
	return 2*len(answering) > len(k.Now.Voters) && !stillThere
}
