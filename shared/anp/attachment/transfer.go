package attachment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/attachment/manifest"
	"github.com/waypost/waypost/shared/anp/identity"
	"github.com/waypost/waypost/shared/base/budget"
	"github.com/waypost/waypost/shared/base/telemetry"
	"github.com/waypost/waypost/shared/base/web"
	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
	"github.com/waypost/waypost/shared/store/blob"
)

func (s *service) routes() []web.Route {
	return []web.Route{{Name: "upload", Method: http.MethodPut, Path: uploadPath + "*", Handle: s.upload}}
}

// Downloads serves objects to whoever holds a ticket. It needs no secret.
type Downloads struct {
	Store store.Records
	Blobs blob.Store
	DIDs  *identity.Directory
	Now   func() time.Time
}

// Route is the route of downloads.
func (s Downloads) Route() web.Route {
	return web.Route{Name: "download", Method: http.MethodGet, Path: objectsPath + "*", Handle: s.download}
}

// refuse answers a transfer with the name and number of an ANP code.
func refuse(status int, reason *anp.Error) error {
	code := reason.Code
	name := code.Name[strings.LastIndex(code.Name, ".")+1:]
	return web.Refusal{Status: status, Name: name, Extra: fmt.Sprintf(`,"code":%d,"anp_code":%q`, code.Number, code.Name)}.Because(reason)
}

var errSlotGone = refuse(http.StatusNotFound, errNoSlot)

func (s *service) upload(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	id, token, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, uploadPath), ".")
	if !s.isToken(token, forUpload, id) {
		return errSlotGone
	}
	_, slot, err := objects.Get(ctx, s.Store, objectKey(id))
	switch {
	case err != nil:
		return err
	case slot.Owner == "" || slot.Committed:
		return errSlotGone
	case s.Now().After(slot.Until):
		return refuse(http.StatusGone, errSlotExpired)
	}
	if err := s.checkActive(ctx, slot.Owner, errSlotGone); err != nil {
		return err
	}
	if err := store.Room(s.Store); err != nil {
		return err
	}
	return s.receive(w, r, id, &slot)
}

// receive stores a request's body as a slot's upload.
func (s *service) receive(w http.ResponseWriter, r *http.Request, id string, slot *object) error {
	ctx, limit := r.Context(), s.uploadLimit(slot)
	tooLarge := refuse(http.StatusRequestEntityTooLarge, manifest.ObjectTooLarge.With("the slot takes %d bytes", limit))
	if r.ContentLength > limit {
		return tooLarge
	}
	body := newTransfer(ctx, w, http.MaxBytesReader(w, r.Body, limit), slot.Until.Sub(s.Now()))
	paid := &paidReader{source: body, paid: slot.prepaid(), topUp: func(bytes int64) error { return s.topUp(ctx, id, bytes) }}
	if err := paid.payFor(r.ContentLength); err != nil {
		return err
	}
	err := s.Blobs.Receive(ctx, slot.Blob, paid)
	_, over := errors.AsType[*http.MaxBytesError](body.fault)
	switch {
	case over:
		return tooLarge
	case body.fault != nil, errors.Is(err, blob.ErrReceiving):
		return web.Overloaded.Because(fmt.Errorf("the upload did not arrive: %w", err))
	case err != nil:
		return err
	}
	web.WriteJSON(w, http.StatusOK, []byte(`{"uploaded":true}`))
	return nil
}

// checkActive notes the DID or agent ID that a token acts for, and returns the refusal if
// that is an agent that the operator has suspended or revoked. Otherwise it waits for
// the holder's turn.
func (s Downloads) checkActive(ctx context.Context, holder string, refusal error) error {
	telemetry.From(ctx).Caller = holder
	var err error
	if anp.IsDID(holder) {
		err = s.DIDs.CheckPublisher(ctx, holder)
	} else {
		err = s.DIDs.CheckOwner(ctx, inbox.OfAgent(holder))
	}
	if errors.Is(err, identity.ErrStore) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", err, refusal)
	}
	// Transfers are slow, so they take turns apart from the holder's other requests.
	return budget.From(ctx).TakeTurn(ctx, "transfers of "+holder)
}

var errBadTicket = manifest.TicketInvalid.With("the ticket is missing, unknown or used")

func (s Downloads) download(w http.ResponseWriter, r *http.Request) error {
	ctx, header := r.Context(), w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("WWW-Authenticate", "Bearer")
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return refuse(http.StatusUnauthorized, errBadTicket)
	}
	record, t, err := tickets.Get(ctx, s.Store, ticketKey(strings.TrimSpace(token)))
	switch {
	case err != nil:
		return err
	case !record.Found():
		return refuse(http.StatusUnauthorized, errBadTicket)
	case s.Now().After(t.Until):
		return refuse(http.StatusUnauthorized, manifest.TicketExpired.With("the ticket has expired"))
	case r.URL.Path != objectsPath+t.ObjectID:
		return refuse(http.StatusForbidden, manifest.TicketBindingMismatch.With("the ticket is for another object"))
	}
	if err := s.checkActive(ctx, t.Holder, refuse(http.StatusUnauthorized, errBadTicket)); err != nil {
		return err
	}
	content, err := s.Blobs.Open(ctx, t.Blob)
	if errors.Is(err, blob.ErrMissing) {
		return refuse(http.StatusGone, manifest.ObjectUnavailable.With("the blob %s is gone", t.Blob))
	}
	if err != nil {
		return err
	}
	defer content.Close()
	size := int64(t.Size)
	start := resumeAt(r.Header.Get("Range"), size)
	if _, err := io.CopyN(io.Discard, content, start); err != nil {
		return err
	}
	// It is spent last, so that no fault above uses it up.
	if t.OneTime {
		err := store.Apply(ctx, s.Store, record.Remove())
		if _, used := store.Failed(err); used {
			return refuse(http.StatusUnauthorized, errBadTicket)
		}
		if err != nil {
			return err
		}
	}
	header.Del("WWW-Authenticate")
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", "attachment")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Length", strconv.FormatInt(size-start, 10))
	status := http.StatusOK
	if start > 0 {
		status = http.StatusPartialContent
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, size-1, size))
	}
	w.WriteHeader(status)
	// The status has gone, so a failure shows as fewer bytes than were promised.
	body := newTransfer(ctx, w, content, downloadTime)
	_, err = io.CopyN(w, body, size-start)
	if ctx.Err() == nil && (body.fault != nil || errors.Is(err, io.EOF)) {
		telemetry.From(ctx).Fail("cut_short", err)
	} else if err != nil {
		telemetry.From(ctx).Refuse("disconnected", err)
	}
	return nil
}

// resumeAt reads the one kind of Range that is served, "bytes=N-". For any other,
// it returns 0: HTTP lets a server answer with the whole.
func resumeAt(header string, size int64) int64 {
	digits, inBytes := strings.CutPrefix(header, "bytes=")
	digits, toEnd := strings.CutSuffix(digits, "-")
	start, err := strconv.ParseInt(digits, 10, 64)
	if !inBytes || !toEnd || err != nil || start < 0 || start >= size {
		return 0
	}
	return start
}

const (
	// stallTime ends a transfer that makes no progress.
	stallTime    = 30 * time.Second
	downloadTime = 30 * time.Minute
)

// transfer reads a body, and moves the connection's deadlines as it goes, since
// the server's own are too short for a large object on a slow line.
type transfer struct {
	source     io.Reader
	connection *http.ResponseController
	claim      *budget.Claim
	// end is by the system's clock, as a connection's deadlines are.
	end time.Time
	// fault is the error of the source, as against that of the destination.
	fault error
}

// copyBytes is the buffer of io.Copy.
const copyBytes = 32 << 10

func newTransfer(ctx context.Context, w http.ResponseWriter, source io.Reader, allowed time.Duration) *transfer {
	claim := budget.From(ctx)
	claim.Grow(copyBytes)
	return &transfer{source: source, claim: claim, connection: http.NewResponseController(w), end: time.Now().Add(allowed)}
}

func (t *transfer) Read(p []byte) (int, error) {
	deadline := time.Now().Add(min(stallTime, time.Until(t.end)))
	// Behind API Gateway there is no connection, and the function's time-out holds.
	_ = t.connection.SetReadDeadline(deadline)
	_ = t.connection.SetWriteDeadline(deadline.Add(time.Second)) // time to answer a read that timed out
	t.claim.Grow(0)
	n, err := t.source.Read(p)
	if err != nil && err != io.EOF {
		t.fault = err
	}
	return n, err
}
