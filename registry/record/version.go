package record

// Lease is an etcd lease; 0 is none.
type Lease int64
