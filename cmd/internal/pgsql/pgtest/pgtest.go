// Package pgtest runs a real PostgreSQL for tests.
package pgtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// Server listens on a Unix socket only.
type Server struct {
	t         testing.TB
	programs  string
	dir       string
	owner     *syscall.Credential
	databases atomic.Int64
}

// Start runs the PostgreSQL in the folder TEST_POSTGRES_BIN, or else Debian's. Without either it skips the test.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, programs: os.Getenv("TEST_POSTGRES_BIN")}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); s.programs == "" && len(found) > 0 {
		s.programs = filepath.Dir(found[len(found)-1])
	}
	if s.programs == "" {
		t.Skip("PostgreSQL is not installed; set TEST_POSTGRES_BIN to the folder of its programs")
	}
	var err error
	s.dir, err = os.MkdirTemp("/tmp", "pg") //nolint:usetesting // a socket's path must be short, and another user must reach it
	s.check(err)
	t.Cleanup(func() { os.RemoveAll(s.dir) })
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		s.check(err)
		id, err := strconv.Atoi(nobody.Uid)
		s.check(err)
		s.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		s.check(os.Chown(s.dir, id, id))
	}
	s.control("initdb", "--auth=trust", "--username=postgres", "--no-locale", "--encoding=UTF8", "--no-sync")
	s.start()
	t.Cleanup(s.kill)
	s.open(t, "postgres", "postgres").Run("CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN")
	return s
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) control(program string, args ...string) {
	s.t.Helper()
	command := exec.Command(filepath.Join(s.programs, program), append(args, "--pgdata=data")...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	if output, err := command.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		s.t.Fatalf("%s: %v\n%s%s", program, err, output, log)
	}
}

// The tests cut no power, so the server need not wait for the disk.
func (s *Server) start() { s.control("pg_ctl", "start", "--log=log", "--options=-F -h '' -k "+s.dir) }
func (s *Server) kill()  { s.control("pg_ctl", "stop", "--mode=immediate") }

// Crash ends the server with no checkpoint, and starts it again from its log.
func (s *Server) Crash() {
	s.kill()
	s.start()
}

// Database is one database as one role sees it.
type Database struct {
	t          testing.TB
	server     *Server
	name, role string
}

func (s *Server) open(t testing.TB, name, role string) Database { return Database{t, s, name, role} }

// NewDatabase creates a database, and returns it as its owner, who is an ordinary user.
func (s *Server) NewDatabase(t testing.TB) Database {
	t.Helper()
	name := fmt.Sprint("db", s.databases.Add(1))
	s.open(t, "postgres", "postgres").Run("CREATE DATABASE " + name + " OWNER owner")
	return s.open(t, name, "owner")
}

// As changes to the role "app", which owns nothing, or to the superuser "postgres".
func (d Database) As(role string) Database { return d.server.open(d.t, d.name, role) }

// Env is the environment in which PostgreSQL's programs are found and reach the database.
func (d Database) Env() []string {
	return []string{"PATH=" + d.server.programs + ":" + os.Getenv("PATH"), "PGHOST=" + d.server.dir, "PGDATABASE=" + d.name, "PGUSER=" + d.role, "PGTZ=Asia/Kathmandu"}
}

// Program runs one of PostgreSQL's programs on the database, and returns its output.
func (d Database) Program(input, program string, args ...string) (string, error) {
	command := exec.CommandContext(d.t.Context(), filepath.Join(d.server.programs, program), args...)
	var complaints bytes.Buffer
	command.Env, command.Stdin, command.Stderr = d.Env(), strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %.1000s", program, err, complaints.Bytes())
	}
	return strings.TrimSpace(string(output)), err
}

// Try runs SQL in a new session, up to the first error.
func (d Database) Try(sql string) (string, error) {
	return d.Program(sql, "psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1")
}

// Run is Try for SQL that must succeed.
func (d Database) Run(sql string) string {
	d.t.Helper()
	output, err := d.Try(sql)
	if err != nil {
		d.t.Fatalf("%.200s\n%v", sql, err)
	}
	return output
}

// Gives expects some SQL's output.
func (d Database) Gives(sql, want string) {
	d.t.Helper()
	if got := d.Run(sql); got != want {
		d.t.Errorf("%.400s\ngave %.400q, want %q", sql, got, want)
	}
}

// Refuses expects an error with a text in it.
func (d Database) Refuses(sql, text string) {
	d.t.Helper()
	if output, err := d.Try(sql); err == nil || !strings.Contains(err.Error(), text) {
		d.t.Errorf("%.200s\ngave %.200q and %v, want an error with %q", sql, output, err, text)
	}
}
