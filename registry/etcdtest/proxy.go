package etcdtest

import (
	"context"
	"net"
	"net/netip"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy"
	"go.etcd.io/etcd/server/v3/proxy/tcpproxy"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

func (c *Cluster) listen() net.Listener {
	c.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Gateway runs etcd's gateway and returns its URL. Each connection goes to the next member, from the first on.
func (c *Cluster) Gateway(members ...*Member) string {
	c.t.Helper()
	gateway := &tcpproxy.TCPProxy{Listener: c.listen(), Logger: zap.NewNop()}
	for _, member := range members {
		address := netip.MustParseAddrPort(member.Config.ListenClientUrls[0].Host)
		gateway.Endpoints = append(gateway.Endpoints, &net.SRV{Target: address.Addr().String(), Port: address.Port()})
	}
	go func() { _ = gateway.Run() }() // it ends with its listener
	return "http://" + gateway.Listener.Addr().String()
}

// Proxy runs etcd's grpc-proxy before the members, and returns its URL. It passes a client's login on.
func (c *Cluster) Proxy(members ...*Member) string {
	c.t.Helper()
	config := clientv3.Config{Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithUnaryInterceptor(grpcproxy.AuthUnaryClientInterceptor), grpc.WithStreamInterceptor(grpcproxy.AuthStreamClientInterceptor),
	}}
	for _, member := range members {
		config.Endpoints = append(config.Endpoints, member.URL())
	}
	client, err := clientv3.New(config)
	must(c.t, err)
	ctx, cancel := context.WithCancel(client.Ctx())
	keys, _ := grpcproxy.NewKvProxy(client)
	watches, _ := grpcproxy.NewWatchProxy(ctx, zap.NewNop(), client)
	leases, _ := grpcproxy.NewLeaseProxy(ctx, client)
	server, listener := grpc.NewServer(), c.listen()
	pb.RegisterKVServer(server, keys)
	pb.RegisterWatchServer(server, watches)
	pb.RegisterLeaseServer(server, leases)
	pb.RegisterAuthServer(server, grpcproxy.NewAuthProxy(client))
	pb.RegisterMaintenanceServer(server, grpcproxy.NewMaintenanceProxy(client))
	go func() { _ = server.Serve(listener) }()
	c.t.Cleanup(func() {
		server.Stop()
		cancel()
		go func() { _ = client.Close() }() // it can wait forever for a watch of the proxy's
	})
	return "http://" + listener.Addr().String()
}
