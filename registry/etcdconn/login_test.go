package etcdconn_test

import (
	"errors"
	"testing"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

func TestAnswerToOneTokenDoesNotVouchForTheNext(t *testing.T) {
	t.Parallel()
	etcd, direct := etcdtest.StartWithRecord(t)
	link := etcd.Members[0].Link()
	store, written := open(t, link.URL()), make(chan error)
	link.CutRepliesAt("held")
	check(t, get(t, store))
	go func() { written <- put(t, store, "held") }()
	eventually(t, func() error {
		if timesWritten(t, direct, "held") == 0 {
			return errors.New("the write has not arrived")
		}
		return nil
	})
	accepted := store.Etcd.(*etcdconn.Conn).ReplaceToken()
	link.Heal()
	if check(t, <-written); accepted() {
		t.Error("a token that was never sent counts as accepted")
	}
	if check(t, get(t, store)); !accepted() {
		t.Error("a token that worked does not count as accepted")
	}
}
