package sqlite

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

// conn is a connection with its prepared statements. After an error, every
// statement does nothing until the transaction ends and reports it.
type conn struct {
	db       *sqlite3.Conn
	prepared map[string]*sqlite3.Stmt
	err      error
	// wal is set by gatherWrites.
	wal *walFile
}

// busyTimeout is how long a connection waits for another process.
const busyTimeout = 10 * time.Second

func openConn(path, pragmas string) (*conn, error) {
	escaped := strings.ReplaceAll(url.QueryEscape(path), "+", "%20")
	// modeof gives the write-ahead log the owner and mode of the database.
	db, err := sqlite3.Open("file:" + escaped + "?vfs=" + gatheringVFS + "&modeof=" + escaped)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(db.BusyTimeout(busyTimeout), db.Exec(pragmas)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &conn{db: db, prepared: map[string]*sqlite3.Stmt{}}, nil
}

func (c *conn) close() error {
	for _, statement := range c.prepared {
		_ = statement.Close() // it could only repeat an error already reported
	}
	return c.db.Close()
}

func (c *conn) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// transaction runs body between begin and COMMIT, or rolls it back.
func (c *conn) transaction(begin string, body func()) error {
	c.err = nil
	c.exec(begin)
	if c.err == nil {
		body()
	}
	c.commit()
	if !c.db.GetAutocommit() {
		return errors.Join(c.err, c.db.Exec("ROLLBACK"))
	}
	return c.err
}

func (c *conn) exec(sql string, args ...any) { c.query(sql, args, nil) }

// query calls each for every row, until it returns false.
func (c *conn) query(sql string, args []any, each func(row *sqlite3.Stmt) bool) {
	if c.err != nil {
		return
	}
	statement := c.prepared[sql]
	if statement == nil {
		statement, _, c.err = c.db.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT)
		if c.err != nil {
			return
		}
		c.prepared[sql] = statement
	}
	for i, arg := range args {
		switch arg := arg.(type) {
		case []byte:
			c.fail(statement.BindBlob(i+1, arg))
		case string:
			c.fail(statement.BindText(i+1, arg))
		case int64:
			c.fail(statement.BindInt64(i+1, arg))
		default:
			panic("sqlite: an argument is not []byte, string or int64")
		}
	}
	for more := c.err == nil; more; {
		more = statement.Step() && each != nil && each(statement)
	}
	c.fail(statement.Err())
	c.fail(statement.Reset())
}
