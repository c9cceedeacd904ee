// Package containertest runs the image's file system as each manifest says: with its arguments,
// environment, mounts, user, capabilities and probes. The tests stand in for the kubelet and
// for Docker. They need root and what .ci/deploy builds, and that script runs them.
package containertest
