package etcdfake

import (
	"bytes"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// store is every revision of every key. A KeyValue is never changed once it is in.
type store struct {
	keys      []history // sorted
	revision  int64
	compacted int64
	changed   bool // since the last commit
}

// history is a key's revisions, oldest first. A deletion has version 0.
type history []*mvccpb.KeyValue

func (s store) clone() store {
	s.keys = slices.Clone(s.keys)
	for n := range s.keys {
		s.keys[n] = slices.Clip(s.keys[n])
	}
	return s
}

// at returns the key as it was at a revision, or now if that is 0. It is nil if the key did not exist.
func (h history) at(revision int64) *mvccpb.KeyValue {
	for _, kv := range slices.Backward(h) {
		if revision > 0 && kv.ModRevision > revision {
			continue
		}
		if kv.Version == 0 {
			break
		}
		return kv
	}
	return nil
}

func (s *store) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(s.keys, key, func(h history, key []byte) int { return bytes.Compare(h[0].Key, key) })
}

// inRange follows etcd: no end means the one key, and an end of one zero byte means no limit.
func inRange(key, start, end []byte) bool {
	if len(end) == 0 {
		return bytes.Equal(key, start)
	}
	return bytes.Compare(key, start) >= 0 && (string(end) == "\x00" || bytes.Compare(key, end) < 0)
}

func (s *store) find(start, end []byte, revision int64) (found []*mvccpb.KeyValue) {
	for n, _ := s.search(start); n < len(s.keys) && inRange(s.keys[n][0].Key, start, end); n++ {
		if kv := s.keys[n].at(revision); kv != nil {
			found = append(found, kv)
		}
	}
	return found
}

// put returns what the key held before, or nil.
func (s *store) put(key, value []byte, lease int64) (previous *mvccpb.KeyValue) {
	kv := &mvccpb.KeyValue{Key: key, Value: value, Lease: lease, CreateRevision: s.revision + 1, ModRevision: s.revision + 1, Version: 1}
	n, known := s.search(key)
	if !known {
		s.keys = slices.Insert(s.keys, n, nil)
	}
	if previous = s.keys[n].at(0); previous != nil {
		kv.CreateRevision, kv.Version = previous.CreateRevision, previous.Version+1
	}
	s.keys[n], s.changed = append(s.keys[n], kv), true
	return previous
}

// remove deletes a key that exists.
func (s *store) remove(key []byte) {
	n, _ := s.search(key)
	s.keys[n], s.changed = append(s.keys[n], &mvccpb.KeyValue{Key: key, ModRevision: s.revision + 1}), true
}

// commit gives the changes since the last commit their one revision.
func (s *store) commit() {
	if s.changed {
		s.revision, s.changed = s.revision+1, false
	}
}
