package countersim

import (
	"bytes"
	"io"
	"time"

	"snowflaked/clockguard/statedir"
	"snowflaked/clockguard/statedir/statedirtest"
)

// disk is a host's directory as one process has it. What a dead process writes goes nowhere.
type disk struct {
	*statedirtest.Disk
	process *process
}

func (d disk) write(change func() error) (err error) {
	d.process.withDisk(func() {
		if !d.process.dead.Load() {
			err = change()
		}
	})
	return err
}

func (h *host) withDisk(use func()) {
	h.diskMu.Lock()
	defer h.diskMu.Unlock()
	use()
}

func (d disk) Boot() (boot string) {
	d.process.withDisk(func() { boot = d.Disk.Boot() })
	return boot
}

func (d disk) Replace(content func(statedir.FileID) []byte) error {
	return d.write(func() error { return d.Disk.Replace(content) })
}

func (d disk) Overwrite(content func(statedir.FileID) []byte) error {
	return d.write(func() error { return d.Disk.Overwrite(content) })
}

func (d disk) OpenLive(name string) (statedir.Live, error) {
	opened, err := d.Disk.OpenLive(name)
	return live{opened, d}, err
}

func (d disk) File(name string) statedir.File { return file{d.Disk.File(name), d} }

type live struct {
	statedir.Live
	disk disk
}

func (l live) Write(data []byte) error {
	return l.disk.write(func() error { return l.Live.Write(data) })
}

type file struct {
	statedir.File
	disk disk
}

// Replace takes the content first, as that may call etcd.
func (f file) Replace(durable bool, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	f.awaitFlush(durable)
	return f.disk.write(func() error {
		return f.File.Replace(durable, func(to io.Writer) error {
			_, err := content.WriteTo(to)
			return err
		})
	})
}

func (f file) awaitFlush(durable bool) {
	for p := f.disk.process; durable && p.flushesHang.Load() && !p.dead.Load(); {
		time.Sleep(time.Second)
	}
}

func (f file) Append(durable bool, data []byte) error {
	f.awaitFlush(durable)
	return f.disk.write(func() error { return f.File.Append(durable, data) })
}

func (f file) Remove() error { return f.disk.write(f.File.Remove) }

// image is a copy of a state directory.
type image struct {
	state statedirtest.File
	files statedirtest.Files
}

func (h *host) image() (i image) {
	h.withDisk(func() { i = image{h.disk.State, h.disk.Files.Clone()} })
	return i
}

// install puts a directory on a host that is down. A copy is in new files, and a snapshot of the volume is not.
func (h *host) install(i image, copied bool) {
	h.forget("is given another directory")
	h.withDisk(func() {
		if h.disk.State, h.disk.Files = i.state, i.files.Clone(); copied {
			h.disk.State = h.disk.NewFile(i.state.Data)
		}
	})
}
