package sqlite

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/waypost/waypost/shared/store"
)

// watchedFile counts a log's writes, and can cut one short as a full disk does.
type watchedFile struct {
	vfs.File
	writes, unsynced int
	failAt           int
}

func (f *watchedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.writes++
	f.unsynced++
	if f.writes == f.failAt {
		n, _ := f.File.WriteAt(p[:len(p)/2], offset)
		return n, sqlite3.FULL
	}
	return f.File.WriteAt(p, offset)
}

func (f *watchedFile) Sync(flags vfs.SyncFlag) error {
	f.unsynced = 0
	return f.File.Sync(flags)
}

// gatherer has a cache so small that a large transaction spills into the log.
func gatherer(t *testing.T, path string) (*conn, *watchedFile) {
	t.Helper()
	c, err := openConn(path, writerPragmas+"PRAGMA cache_size = 20; CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, v BLOB);")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.close() })
	c.gatherWrites()
	watched := &watchedFile{File: c.wal.File}
	c.wal.File = watched
	return c, watched
}

func TestACommitIsOneWriteAndThenASync(t *testing.T) {
	c, log := gatherer(t, filepath.Join(t.TempDir(), "db"))
	err := c.transaction("BEGIN IMMEDIATE", func() { c.exec("INSERT INTO t VALUES (1, zeroblob(30000))") })
	if err != nil || log.writes != 1 || log.unsynced != 0 {
		t.Fatalf("%d writes, %d of them unsynced: %v", log.writes, log.unsynced, err)
	}
}

func TestTheWriterGathers(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "db"), nil)
	err := s.submit(t.Context(), func(b *batch) error {
		if b.wal == nil {
			return errors.New("it does not")
		}
		return b.commit(&store.Change{})
	})
	if err != nil {
		t.Fatal(err)
	}
}

// Two writers stand for a server and an operator's command. Bytes that one held
// back past its turn would land on the other's commit.
func TestWritersThatSpillFailAndRollBackKeepEveryCommit(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(1, 2))
	var writers [2]*conn
	var logs [2]*watchedFile
	for i := range writers {
		writers[i], logs[i] = gatherer(t, path)
	}
	want, outcomes := map[int64]string{}, map[string]int{}
	errAbandoned := errors.New("abandoned")
	for step := range 300 {
		who := random.IntN(2)
		c, log := writers[who], logs[who]
		if random.IntN(3) == 0 { // a rollback then reads nothing from the log
			_, _, _ = c.db.WALCheckpoint("", sqlite3.CHECKPOINT_TRUNCATE)
		}
		changed, fate := map[int64]string{}, random.IntN(4)
		err := c.transaction("BEGIN IMMEDIATE", func() {
			for range 1 + random.IntN(12) {
				id, value := random.Int64N(16), fmt.Sprintf("%0*d", 1<<random.IntN(17), step)
				changed[id] = value
				c.exec("REPLACE INTO t VALUES (?, ?)", id, value)
			}
			switch fate {
			case 0:
				c.fail(errAbandoned)
			case 1:
				log.failAt = log.writes + 1 + random.IntN(2)
			}
		})
		log.failAt = 0
		switch {
		case err == nil && log.unsynced == 0:
			outcomes["committed"]++
			for id, value := range changed {
				want[id] = value
			}
		case errors.Is(err, errAbandoned):
			outcomes["abandoned"]++
		case isFull(err):
			outcomes["full"]++
		default:
			t.Fatalf("step %d left %d writes unsynced: %v", step, log.unsynced, err)
		}
		wantRows(t, writers[1-who], want)
	}
	if min(outcomes["committed"], outcomes["abandoned"], outcomes["full"]) < 20 {
		t.Fatalf("the outcomes are one-sided: %v", outcomes)
	}
}

func wantRows(t *testing.T, c *conn, want map[int64]string) {
	t.Helper()
	matching := 0
	err := c.transaction("BEGIN", func() {
		c.query("SELECT id, v FROM t", nil, func(row *sqlite3.Stmt) bool {
			if want[row.ColumnInt64(0)] != row.ColumnText(1) {
				t.Fatalf("row %d is not what was last committed", row.ColumnInt64(0))
			}
			matching++
			return true
		})
	})
	if err != nil || matching != len(want) {
		t.Fatalf("%d of %d rows: %v", matching, len(want), err)
	}
}
