package api

// EtcdStatus is what the daemon last learned of etcd.
type EtcdStatus struct {
	Embedded   bool   `json:"embedded"`
	Error      string `json:"error,omitempty"` // why the other fields are missing or old
	Version    string `json:"version"`
	UsedBytes  int64  `json:"used_bytes"`
	FileBytes  int64  `json:"file_bytes"`
	QuotaBytes int64  `json:"quota_bytes"`
	// Estimated means that etcd does not tell its size, and UsedBytes is a high estimate.
	Estimated bool `json:"estimated,omitempty"`
	// QuotaAssumed means that etcd does not tell its quota, and QuotaBytes is --etcd-quota.
	QuotaAssumed bool `json:"quota_assumed,omitempty"`
	Compacted    bool `json:"compacted"` // whether its history has ever been compacted
	// NoCompaction is why the daemon does not compact an external etcd, or "" if it does.
	NoCompaction string   `json:"no_compaction,omitempty"`
	Alarms       []string `json:"alarms,omitempty"`
	AlarmsHidden bool     `json:"alarms_hidden,omitempty"` // etcd does not show them to this user
	// LoginOff means that the daemon has a user and a password, but etcd asks for none.
	LoginOff bool         `json:"login_off,omitempty"`
	Members  []EtcdMember `json:"members,omitempty"`
}

// EtcdMember is one URL of an external etcd.
type EtcdMember struct {
	URL   string `json:"url"`
	InUse bool   `json:"in_use"`
	Error string `json:"error,omitempty"` // why it failed when last asked
	// OtherEtcd means that the URL belongs to another etcd than the one in use, and is passed over.
	OtherEtcd bool `json:"other_etcd,omitempty"`
}
