# Read by systemd/package, in the directory that it also packs as the tarball.
name: snowflaked
version: ${VERSION}
version_schema: none
arch: ${GOARCH}
platform: linux
section: net
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |-
  Daemon that issues unique, time-ordered 64-bit IDs
  It serves Snowflake IDs and counters on a Unix socket, over the Redis protocol
  and HTTP, and takes its worker number from etcd.
depends: [systemd]
umask: 0o022

contents:
  - { src: snowflaked, dst: /usr/bin/snowflaked }
  - { src: systemd/snowflaked.service, dst: /usr/lib/systemd/system/snowflaked.service }
  - { src: systemd/snowflaked.socket, dst: /usr/lib/systemd/system/snowflaked.socket }
  - { src: systemd/sysusers.conf, dst: /usr/lib/sysusers.d/snowflaked.conf }
  - { dst: /etc/snowflaked, type: dir }
  - { src: systemd/snowflaked.env, dst: /etc/snowflaked/snowflaked.env, type: config|noreplace }
  - { dst: /usr/share/snowflaked, type: dir }
  - { src: systemd/alerts.yml, dst: /usr/share/snowflaked/alerts.yml }
  - { dst: /usr/share/doc/snowflaked, type: dir }
  - { src: LICENSE, dst: /usr/share/doc/snowflaked/copyright }
  - { src: docs, dst: /usr/share/doc/snowflaked/docs, type: tree }

scripts:
  postinstall: systemd/postinstall
  preremove: systemd/preremove
  postremove: systemd/postremove
