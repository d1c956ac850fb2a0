package dynamo

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/waypost/waypost/shared/store"
)

// The attributes. None that appears in an expression is a reserved word.
const (
	attrPartition = "pk"
	attrSort      = "sk"
	attrTTL       = "ttl"      // Unix seconds after which DynamoDB may delete the item
	attrVersion   = "ver"      // random for each put, except the claim of a stalled send
	attrExpires   = "ends"     // Unix milliseconds of the logical expiry
	attrValue     = "val"      // a record's value, a message, or part of a plan
	attrHolder    = "holder"   // the wide send that wrote the item, and holds it until done
	attrLanded    = "landed"   // the position that a transaction took in each inbox
	attrHead      = "head"     // of a counter
	attrGate      = "gate"     // of a counter
	attrWatchers  = "watchers" // of a counter
	attrWanted    = "wanted"   // of a counter: Unix milliseconds until which narrow sends yield
	attrFloors    = "floors"   // the least head under each prefix of a counter's pk
	attrSend      = "send"     // of an entry: the ID of its message, unless that is in val
	attrSize      = "size"     // of an entry or a progress: the bytes in the message
	attrOffset    = "offset"   // of an entry: where its message starts in an item that holds several
	attrAccepted  = "at"       // of an entry or a progress: Unix milliseconds of the message's acceptance
	attrNext      = "next"     // of a progress: how much of the plan is carried out
	attrParts     = "parts"    // of a progress: the items in its plan, or 0 when done
	attrMoved     = "moved"    // of a progress: Unix milliseconds of the last leg or takeover
)

// sortPrefix starts every sk, since DynamoDB refuses an empty key.
const sortPrefix = "."

// reclaimDelay keeps an item for a while after its expiry and after its write,
// so that no function whose clock lags misses it, and so that an entry which TTL
// has deleted is older than any transaction in flight.
const reclaimDelay = time.Hour

// item is a stored item, or nil for none. A missing attribute reads as zero.
type item map[string]types.AttributeValue

func newItem(key store.Key) item {
	return item{attrPartition: text(key.Partition), attrSort: text(sortPrefix + key.Sort)}
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number[N ~int | ~int64 | ~uint64](n N) types.AttributeValue {
	if n < 0 {
		return &types.AttributeValueMemberN{Value: strconv.FormatInt(int64(n), 10)}
	}
	return &types.AttributeValueMemberN{Value: strconv.FormatUint(uint64(n), 10)}
}

// newVersion stays within 53 bits, like the version of a record.
func newVersion() store.Version { return store.Version(rand.Int64N(1<<53-1) + 1) }

func (it item) key() store.Key { return KeyOf(it.text(attrPartition), it.text(attrSort)) }

func (it item) version() store.Version { return store.Version(it.int(attrVersion)) }

func (it item) text(name string) string {
	if s, ok := it[name].(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func (it item) digits(name string) string {
	if n, ok := it[name].(*types.AttributeValueMemberN); ok {
		return n.Value
	}
	return "0"
}

func (it item) int(name string) int64 {
	n, _ := strconv.ParseInt(it.digits(name), 10, 64) // only number writes them
	return n
}

func (it item) position(name string) uint64 {
	n, _ := strconv.ParseUint(it.digits(name), 10, 64) // only number writes them
	return n
}

func (it item) bytes(name string) []byte {
	if b, ok := it[name].(*types.AttributeValueMemberB); ok {
		return b.Value
	}
	return nil
}

func (it item) setBytes(name string, value []byte) {
	if len(value) > 0 {
		it[name] = &types.AttributeValueMemberB{Value: value}
	}
}

// positions reads a map from names to positions.
func (it item) positions(name string) item {
	if m, ok := it[name].(*types.AttributeValueMemberM); ok {
		return m.Value
	}
	return nil
}

func (it item) setPositions(name string, positions item) {
	if len(positions) > 0 {
		it[name] = &types.AttributeValueMemberM{Value: positions}
	}
}

func (it item) setText(name, value string) {
	if value != "" {
		it[name] = text(value)
	}
}

func (it item) time(name string) time.Time {
	if it[name] == nil {
		return time.Time{}
	}
	return time.UnixMilli(it.int(name))
}

func (it item) setTime(name string, t time.Time) {
	if !t.IsZero() {
		it[name] = number(t.UnixMilli())
	}
}

func (it item) expires() time.Time { return it.time(attrExpires) }

// setExpiry gives the item a logical end, and lets TTL reclaim it later.
func (it item) setExpiry(expires, now time.Time) {
	if !expires.IsZero() {
		it[attrExpires] = number(expires.UnixMilli())
		it[attrTTL] = number(max(expires.Unix(), now.Unix()) + int64(reclaimDelay/time.Second))
	}
}

func (it item) live(now time.Time) bool {
	return it != nil && (it[attrExpires] == nil || it.int(attrExpires) > now.UnixMilli())
}

// size is a little above what DynamoDB counts against its limits.
func (it item) size() int {
	const overhead = 24 // covers a number
	size := 0
	for name, value := range it {
		size += len(name) + overhead + len(it.text(name)) + len(it.bytes(name))
		if nested, ok := value.(*types.AttributeValueMemberM); ok {
			size += item(nested.Value).size()
		}
	}
	return size
}

func recordItem(r store.Record, now time.Time) item {
	it := newItem(r.Key)
	it[attrVersion] = number(r.Version)
	it.setBytes(attrValue, r.Value)
	it.setExpiry(r.Expires, now)
	return it
}

// record reads the item as the record under key, which is absent once expired.
func (it item) record(key store.Key, now time.Time) store.Record {
	if !it.live(now) {
		return store.Record{Key: key}
	}
	return store.Record{Key: key, Value: it.bytes(attrValue), Version: it.version(), Expires: it.expires()}
}
