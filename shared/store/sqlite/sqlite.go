// Package sqlite is the embedded backend: one SQLite file in WAL mode. A single
// writer commits every waiting change in one transaction and one disk sync.
//
// Another process may open the same file, as operator commands do. Wait and
// Options.OnOutbox hear only of this process's commits.
package sqlite

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/waypost/waypost/shared/store"
)

// Options are a Store's optional parts.
type Options struct {
	// Now is the clock of expiry. It defaults to time.Now.
	Now func() time.Time
	// Elapsed reads the monotonic clock. It defaults to the system's.
	Elapsed func() time.Duration
	// OnOutbox hears of each outbox row that a commit has made where there was
	// none, as DynamoDB's stream would report it. It must not block.
	OnOutbox func(store.Key)
	// Serving is for the one process that serves the file. It keeps the reserve
	// for a full disk, and leaves the last of it to the operator's commands.
	Serving bool

	// free stands in for freeBytes in tests.
	free func(folder string) (int64, error)
}

// Store implements store.Store.
type Store struct {
	options Options
	readers chan *conn
	waiters waiters
	horizon *horizon
	tally   *tally
	space   space

	// closing is held to read while a job is queued, so that none is stranded.
	closing sync.RWMutex
	closed  bool
	jobs    chan *job
	stopped chan error
}

// migrations holds, for each format that a file's user_version can name, what
// turns it into the next. A new file is in format 0.
var migrations = [...]string{
	schema,
	tallySchema + `ALTER TABLE messages ADD COLUMN accepted INTEGER NOT NULL DEFAULT 0; PRAGMA user_version = 2;`,
}

// schemaVersion is the format that this release writes.
const schemaVersion = len(migrations)

// Keys are blobs, so that they sort by bytes: a record's is its partition, a
// zero byte and its sort key; an entry's is its inbox's id and its position.
// Times are Unix milliseconds. AUTOINCREMENT keeps an entry from ever pointing
// at a later message than its own.
const schema = `
CREATE TABLE records (key BLOB PRIMARY KEY, expires INTEGER NOT NULL, version INTEGER NOT NULL, value BLOB) WITHOUT ROWID;
CREATE TABLE inboxes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, head INTEGER NOT NULL, watchers TEXT NOT NULL, gate BLOB);
CREATE TABLE entries (key BLOB PRIMARY KEY, expires INTEGER NOT NULL, message INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, expires INTEGER NOT NULL, body BLOB);
CREATE TABLE floors (prefix TEXT PRIMARY KEY, head INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX messages_by_expiry ON messages (expires);
PRAGMA user_version = 1;`

// fullfsync matters on macOS, where fsync alone leaves data in the drive's cache.
// secure_delete overwrites what is deleted, so that an expired body cannot be read.
const writerPragmas = `
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;`

// Open opens the file at path, and makes it, for its owner alone, if it is missing.
func Open(path string, options Options) (*Store, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	s := &Store{
		options: options,
		horizon: newHorizon(path, options.Now(), options.Elapsed),
		readers: make(chan *conn, min(max(runtime.GOMAXPROCS(0), 2), 8)),
		jobs:    make(chan *job, maxQueued),
		stopped: make(chan error, 1),
	}
	s.space.reserve, s.space.free = reserve(path), freeBytes
	if options.free != nil {
		s.space.free = options.free
	}
	MakeRoom(path)
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	w, err := openConn(path, writerPragmas)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	if err := s.space.transaction(w, "BEGIN IMMEDIATE", w.migrate); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), w.close())
	}
	w.gatherWrites()
	s.tally, err = openTally(w, path)
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	if err := s.openReaders(path); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), w.close(), s.tally.close())
	}
	s.space.measure(w)
	go s.write(w)
	return s, nil
}

// createPrivate makes the files that the driver would make readable by everyone.
func createPrivate(path string) error {
	for _, suffix := range []string{"", "-shm"} {
		file, err := os.OpenFile(path+suffix, os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return err
		}
		_ = file.Close() // nothing was written
	}
	return nil
}

// openReaders fills the pool of readers. If it fails, it leaves none open.
func (s *Store) openReaders(path string) error {
	for range cap(s.readers) {
		r, err := openConn(path, "PRAGMA query_only = ON")
		if err != nil {
			for len(s.readers) > 0 {
				_ = (<-s.readers).close()
			}
			return err
		}
		s.readers <- r
	}
	return nil
}

func (c *conn) migrate() {
	var version int
	c.query("PRAGMA user_version", nil, func(row *sqlite3.Stmt) bool {
		version = row.ColumnInt(0)
		return false
	})
	if version > schemaVersion {
		c.fail(fmt.Errorf("the file is in format %d, and this release reads up to %d: install a newer Waypost", version, schemaVersion))
	}
	for version = max(version, 0); version < schemaVersion && c.err == nil; version++ {
		c.fail(c.db.Exec(migrations[version]))
	}
}

var errClosed = errors.New("the store is closed")

// Close finishes the commits that are queued and the reads in progress.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var err error
	for range cap(s.readers) {
		err = errors.Join(err, (<-s.readers).close())
	}
	close(s.readers)
	close(s.jobs)
	err = errors.Join(err, <-s.stopped)
	return errors.Join(err, s.tally.close())
}
