package sqlite

import (
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// SQLite makes two system calls for each page that a commit adds to the write-ahead
// log, and then syncs it. Gathering them into one saves much of a commit's time.
// The bytes, and their order with every read and sync, stay the same.

// gatheringVFS names the system's own VFS, with a walFile for each log.
const gatheringVFS = "waypost"

func init() { vfs.Register(gatheringVFS, walOpener{vfs.Find("os").(vfs.VFSFilename)}) }

type walOpener struct{ vfs.VFSFilename }

func (o walOpener) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := o.VFSFilename.OpenFilename(name, flags)
	if err != nil || flags&vfs.OPEN_WAL == 0 {
		return file, opened, err
	}
	return &walFile{File: file}, opened, nil
}

// gatherBytes bounds what is held back.
const gatherBytes = 256 << 10

// walFile is one connection's handle on the log. Its errors are not wrapped, since
// the driver reads SQLite's code from their type.
type walFile struct {
	vfs.File
	// gathering is set only during a COMMIT, which syncs the log before it lets anyone
	// read or write. A rollback does not, so pages that spill earlier go straight out.
	gathering bool
	// held belongs at offset.
	held   []byte
	offset int64
}

func (f *walFile) WriteAt(p []byte, offset int64) (int, error) {
	if !f.gathering {
		return f.File.WriteAt(p, offset)
	}
	follows := offset == f.offset+int64(len(f.held))
	if !follows || len(f.held)+len(p) > gatherBytes {
		if err := f.flush(); err != nil {
			return 0, err
		}
		f.offset = offset
	}
	f.held = append(f.held, p...)
	return len(p), nil
}

// flush holds nothing afterwards. If it fails, so does the commit.
func (f *walFile) flush() error {
	if len(f.held) == 0 {
		return nil
	}
	_, err := f.File.WriteAt(f.held, f.offset)
	f.held = f.held[:0]
	return err
}

func (f *walFile) Sync(flags vfs.SyncFlag) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Sync(flags)
}

func (f *walFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

func (f *walFile) Size() (int64, error) {
	if err := f.flush(); err != nil {
		return 0, err
	}
	return f.File.Size()
}

func (f *walFile) Truncate(size int64) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

// gatherWrites is for a connection that is in WAL mode with synchronous=FULL, and
// has read the database. With less, a commit would end unsynced, and so unwritten.
func (c *conn) gatherWrites() {
	file, _ := c.db.FileControl("", sqlite3.FCNTL_JOURNAL_POINTER) // without it, commits are only slower
	c.wal, _ = file.(*walFile)
}

// commit ends the open transaction.
func (c *conn) commit() {
	if c.wal == nil {
		c.exec("COMMIT")
		return
	}
	c.wal.gathering = true
	c.exec("COMMIT")
	c.wal.gathering = false
	if len(c.wal.held) > 0 {
		panic("sqlite: a commit did not sync the log")
	}
}
