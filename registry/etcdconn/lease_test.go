package etcdconn_test

import (
	"errors"
	"testing"
	"time"

	"snowflaked/registry/etcdconn"
	"snowflaked/registry/etcdtest"
)

func TestLostLeaseIsToldApartFromAFailedCall(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	lease, err := store.Grant(t.Context(), time.Hour)
	check(t, err)
	check(t, store.Renew(t.Context(), lease))
	check(t, store.Revoke(t.Context(), lease))
	if err := store.Renew(t.Context(), lease); !errors.Is(err, etcdconn.ErrLeaseLost) {
		t.Errorf("renewing a revoked lease gives %v", err)
	}
	etcd.Stop()
	if err := store.Renew(t.Context(), lease); err == nil || errors.Is(err, etcdconn.ErrLeaseLost) {
		t.Errorf("renewing without etcd gives %v", err)
	}
}

func TestFirstRenewalAfterEtcdRestartsSucceeds(t *testing.T) {
	t.Parallel()
	etcd, store := etcdtest.StartWithRecord(t)
	lease, err := store.Grant(t.Context(), time.Hour)
	check(t, err)
	check(t, store.Renew(t.Context(), lease))
	etcd.Stop()
	etcd.Start()
	awaitReconnection(t, store)
	check(t, store.Renew(t.Context(), lease))
}
