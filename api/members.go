package api

// Member is a host that runs a member of the built-in cluster's etcd, or is about to.
type Member struct {
	Address string `json:"address"`
	Leader  bool   `json:"leader"`
	// Healthy means that it answers and votes.
	Healthy bool   `json:"healthy"`
	Version string `json:"version,omitempty"`
	// Note says why it is not healthy.
	Note string `json:"note,omitempty"`
	// OtherEtcd is set if it works, but as a member of a second etcd.
	OtherEtcd bool `json:"other_etcd,omitempty"`
	// JoinNamesMinority is set if its --join names no more than half of the members.
	JoinNamesMinority bool `json:"join_names_minority,omitempty"`
}

// MemberCount is how many members of the built-in cluster vote, and how many of them are healthy.
type MemberCount struct {
	Voters  int `json:"voters"`
	Healthy int `json:"healthy"`
}
