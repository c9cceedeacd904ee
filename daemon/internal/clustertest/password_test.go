package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"snowflaked/api"
	"snowflaked/api/client"
	"snowflaked/daemon/daemontest"
	"snowflaked/daemon/doctor"
	"snowflaked/registry"
	"snowflaked/registry/etcdconn"
	"snowflaked/registry/kv"
)

const secret = "correct horse battery"

// guardedSite has a user "ids" who may touch our prefix and nothing else. Its operator is root.
func guardedSite(t *testing.T, configure ...func(*embed.Config)) *site {
	t.Helper()
	cheapHashes := func(config *embed.Config) { config.BcryptCost = 4 }
	return guard(emptySite(t, 1, append(configure, cheapHashes)...))
}

func guard(etcd *site) *site {
	etcd.t.Helper()
	turnLoginOn(etcd.t, etcd.operator)
	etcd.RootPassword = "root"
	etcd.operator = etcd.Client()
	return etcd
}

func turnLoginOn(t testing.TB, operator *clientv3.Client) {
	t.Helper()
	ctx := t.Context()
	for user, password := range map[string]string{"root": "root", "ids": secret} {
		_, userErr := operator.UserAdd(ctx, user, password)
		_, roleErr := operator.RoleAdd(ctx, user)
		_, grantErr := operator.UserGrantRole(ctx, user, user)
		check(t, errors.Join(userErr, roleErr, grantErr))
	}
	_, err := operator.RoleGrantPermission(ctx, "ids", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
	check(t, err)
	_, err = operator.AuthEnable(ctx)
	check(t, err)
}

func hostWithPassword(t testing.TB, url, password string) (host *daemontest.Host, replace func(password string)) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "password")
	replace = func(password string) { check(t, os.WriteFile(file, []byte(password+"\n"), 0o600)) }
	replace(password)
	host = hostWith(t, etcdconn.External{Endpoints: strings.Split(url, ","), User: "ids", PasswordFile: file, QuotaBytes: etcdconn.DefaultQuotaBytes, Compact: true})
	t.Cleanup(func() {
		if strings.Contains(host.Log.String(), password) {
			t.Error("the password is in the log")
		}
	})
	return host, replace
}

func TestRoleLimitedToThePrefixIsEnoughAlsoAfterEtcdRestarts(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	conn := host.Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")
	expect(t, conn, ":1", "NEXTSEQ", "invoices")
	expect(t, conn, `["0" ["orders"]]`, "SCAN", "0")
	if usage := host.Status().Etcd; usage.Error != "" || usage.QuotaBytes == 0 {
		t.Errorf("the quota is not followed: %+v", usage)
	}

	etcd.Stop()
	awaitDegraded(t, host, "unreachable")
	etcd.Start() // it has forgotten every token
	awaitExtension(t, host)
	expect(t, conn, ":2", "INCR", "orders")
	host.Stop()
	etcd.awaitKeys(prefix + "slots/")
}

// likeEtcd34 rejects a login that carries a token already found invalid, as etcd 3.4.23 does.
func likeEtcd34(config *embed.Config) {
	var invalid sync.Map
	intercept := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		token := strings.Join(metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameGRPC), "")
		if _, known := invalid.Load(token); known && info.FullMethod == pb.Auth_Authenticate_FullMethodName {
			return nil, rpctypes.ErrGRPCInvalidAuthToken
		}
		response, err := handle(ctx, request)
		if errors.Is(err, rpctypes.ErrGRPCInvalidAuthToken) {
			invalid.Store(token, true)
		}
		return response, err
	}
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(intercept)}
}

func TestLoginIsRenewedWhereEtcdRejectsOneThatCarriesTheOldToken(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t, likeEtcd34)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	conn := host.Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")
	_, err := etcd.operator.UserChangePassword(t.Context(), "ids", secret) // ends the user's tokens
	check(t, err)
	expect(t, conn, ":2", "INCR", "orders")
	awaitExtension(t, host)
}

func TestExpiredTokenIsReplacedUnaided(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t, func(config *embed.Config) { config.AuthTokenTTL = 1 })
	link := etcd.Members[0].Link()
	host, _ := hostWithPassword(t, link.URL(), secret)
	conn := host.Start().Dial()
	expect(t, conn, ":1", "INCR", "orders")
	link.Cut() // a token expires only while it is not used
	etcd.awaitKeys(prefix + "slots/")
	for range 2 { // each lease outlasts a token
		etcd.must("a leased key", func(ctx context.Context) error {
			lease, err := etcd.operator.Grant(ctx, 1)
			if err == nil {
				_, err = etcd.operator.Put(ctx, "/timer", "", clientv3.WithLease(lease.ID))
			}
			return err
		})
		etcd.awaitKeys("/timer")
	}
	link.Heal()
	awaitExtension(t, host)
	expect(t, conn, ":2", "INCR", "orders")
}

func TestWrongPasswordIsExplainedAndCanBeCorrectedInPlace(t *testing.T) {
	t.Parallel()
	host, replace := hostWithPassword(t, guardedSite(t).URLs()[0], "mistyped secret")
	awaitRefusal(t, launch(t, host), api.NoSlot, "denies access", "--etcd-user")
	replace(secret)
	host.AwaitID()
}

func TestChangedPasswordIsReadFromItsFileWithoutARestart(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t)
	host, replace := hostWithPassword(t, etcd.URLs()[0], secret)
	awaitExtension(t, host.Start())
	finish := demandIDs(t, host)
	etcd.must("the new password", func(ctx context.Context) error {
		_, err := etcd.operator.UserChangePassword(ctx, "ids", "rotated")
		return err
	})
	awaitDegraded(t, host, "denies access")
	replace("rotated")
	awaitExtension(t, host)
	finish()
	if strings.Contains(host.Log.String(), "[ERROR] etcd") {
		t.Error("etcd's client logged its retries as errors")
	}
}

func TestPrefixOutsideTheRoleIsExplained(t *testing.T) {
	t.Parallel()
	host, _ := hostWithPassword(t, guardedSite(t).URLs()[0], secret)
	host.Config.EtcdPrefix = "/elsewhere"
	awaitRefusal(t, launch(t, host), api.NoSlot, rpctypes.ErrPermissionDenied.Error(), "the prefix /elsewhere/")
}

func TestWatchLogsInAndReplacesAStaleToken(t *testing.T) {
	t.Parallel()
	etcd := guardedSite(t)
	host, _ := hostWithPassword(t, etcd.URLs()[0], secret)
	store := registry.New(*host.Config.Etcd, registry.DefaultPrefix)
	defer store.Close()
	etcd.do(clientv3.OpPut(prefix+"watched", ""))
	watch := func(key string) error {
		return store.Watch(t.Context(), 1, []kv.Watched{{Keys: kv.Keys{Key: key}}}, func([]*mvccpb.Event) bool { return true })
	}
	check(t, watch(prefix+"watched"))
	_, err := etcd.operator.UserChangePassword(t.Context(), "ids", secret) // ends the user's tokens
	check(t, err)
	check(t, watch(prefix+"watched"))
	check(t, mentions(fmt.Sprint(watch("/elsewhere")), "denies access"))
}

// The stray asks for no login, so it is the only one whose answer to a newcomer is not a refusal.
func TestStrayIsPassedOverAndNamedWhereEtcdWantsALogin(t *testing.T) {
	t.Parallel()
	etcd, stray := guardedSite(t), emptySite(t, 1)
	for name, urls := range map[string][]string{
		"members": {etcd.URLs()[0], etcd.Members[0].Link().URL(), stray.URLs()[0]},
		"proxies": {etcd.Proxy(etcd.Members...), etcd.Proxy(etcd.Members...)},
	} {
		host, _ := hostWithPassword(t, strings.Join(urls, ","), secret)
		expect(t, host.Start().Dial(), ":1", "INCR", name)
		if name == "proxies" {
			continue
		}
		daemontest.Eventually(t, "the warning", func() error {
			return mentions(fmt.Sprint(host.Status().Warnings), stray.URLs()[0]+" is not used", "another etcd")
		})
		asked := doctor.Host{Daemon: client.Options{Socket: host.Socket()}, StateDir: t.TempDir()}
		check(t, mentions(fmt.Sprint(doctor.Examine(t.Context(), asked)), "etcd member fail "+stray.URLs()[0]+" is not used"))
	}
	if revision := stray.Status(stray.Members[0]).Header.Revision; revision != 1 {
		t.Errorf("the stray was written to, up to revision %d", revision)
	}
}
