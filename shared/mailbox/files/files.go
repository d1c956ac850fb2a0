// Package files stores the sealed files of Router messages. The server sees only
// ciphertext, and cannot read which message lists a file, so the sender names its
// recipients at the upload.
package files

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waypost/waypost/shared/anp/attachment"
	"github.com/waypost/waypost/shared/anp/attachment/manifest"
	"github.com/waypost/waypost/shared/base/canon"
	"github.com/waypost/waypost/shared/base/telemetry"
	"github.com/waypost/waypost/shared/base/web"
	"github.com/waypost/waypost/shared/core/quota"
	"github.com/waypost/waypost/shared/mailbox/mailwire"
	"github.com/waypost/waypost/shared/sharness"
	"github.com/waypost/waypost/shared/sharness/registry"
	"github.com/waypost/waypost/shared/store"
	"github.com/waypost/waypost/shared/store/blob"
)

// Files serves the routes of sealed files.
type Files struct {
	Store  store.Records
	Vault  attachment.Vault
	Quotas *quota.Quotas
	// Retention is that of Router messages.
	Retention time.Duration
	Now       func() time.Time
}

// files holds a sealed file's recipients, slot and blob, by a hash of its sender and ID, until the last message that can list it has expired.
const files = store.Kind[file]("file#")

func keyOf(sender sharness.AgentID, id string) store.Key { return files.Hashed(sender.String(), id) }

type file struct {
	Recipients []sharness.AgentID `json:"recipients"`
	// Slot is the latest. It stays after the commit, so that two runs of one job,
	// which upload the same bytes under one ID, both succeed.
	Slot   attachment.Slot `json:"slot"`
	Object *object         `json:"object,omitzero"`
}

// object is a file that has been committed.
type object struct {
	Blob   blob.Name `json:"blob"`
	Size   int64     `json:"size"`
	SHA256 string    `json:"sha256"`
	// Until ends the time in which messages may list it, and Expires its life.
	Until   time.Time `json:"until"`
	Expires time.Time `json:"expires"`
}

// timeToSend is how long a sender has for its message, once told that a file is stored.
const timeToSend = time.Hour

// fresh reports whether a message that is sent soon would not outlast the object.
func (o *object) fresh(now time.Time) bool { return o != nil && o.Until.Sub(now) > timeToSend }

func (o *object) answer(kind mailwire.FileKind) mailwire.FileAnswer {
	return mailwire.FileAnswer{Kind: kind, Size: o.Size, SHA256: o.SHA256}
}

func (f *file) over(record store.Record) store.Write {
	expires := f.Slot.Until
	if f.Object != nil && f.Object.Expires.After(expires) {
		expires = f.Object.Expires
	}
	return record.Replace(files.Encode(*f), expires)
}

// Routes returns the routes. The transfers themselves use those of attachments.
func (s *Files) Routes(auth *registry.Authenticator) []web.Route {
	const smallBytes, recipientBytes = 512, 32
	return []web.Route{
		auth.Route("files_create", mailwire.CreateFilePath, smallBytes+sharness.MaxRecipients*recipientBytes, operation(s.create)),
		auth.Route("files_commit", mailwire.CommitFilePath, smallBytes, operation(s.commit)),
		auth.Route("files_open", mailwire.OpenFilePath, smallBytes, operation(s.open)),
	}
}

// operation runs a step again whenever another request has changed the file first.
func operation[Request any](step func(context.Context, *registry.Agent, Request) (mailwire.FileAnswer, error)) registry.Operation {
	return func(ctx context.Context, call *registry.Call) ([]byte, error) {
		var request Request
		if err := call.DecodeOptional(&request); err != nil {
			return nil, err
		}
		var answer mailwire.FileAnswer
		err := store.Retry(ctx, func() (err error) {
			answer, err = step(ctx, call.Caller, request)
			return err
		})
		if err != nil {
			return nil, err
		}
		telemetry.From(ctx).Outcome = string(answer.Kind)
		return canon.Marshal(answer)
	}
}

func only(kind mailwire.FileKind) (mailwire.FileAnswer, error) {
	return mailwire.FileAnswer{Kind: kind}, nil
}

func checkCreate(request mailwire.CreateFile) error {
	switch {
	case !mailwire.IsFileID(request.ID):
		return errors.New("id must be 16 to 64 characters of base64url")
	case request.Size < 0:
		return errors.New("size is below zero")
	case len(request.Recipients) == 0 || len(request.Recipients) > sharness.MaxRecipients:
		return errors.New("a file has as many recipients as a message may, and at least one")
	}
	return nil
}

func (s *Files) create(ctx context.Context, sender *registry.Agent, request mailwire.CreateFile) (none mailwire.FileAnswer, _ error) {
	if err := checkCreate(request); err != nil {
		return none, web.Malformed.Because(err)
	}
	if request.Size > mailwire.MaxFileBytes {
		return only(mailwire.FileTooLarge)
	}
	record, f, err := files.Get(ctx, s.Store, keyOf(sender.AgentID, request.ID))
	if err != nil {
		return none, err
	}
	if !f.admit(request) {
		return only(mailwire.FileConflict)
	}
	stored := f.Object.fresh(s.Now())
	hasSlot := f.Slot.Roomy(s.Now()) && f.Slot.Size == request.Size
	if stored || hasSlot {
		err = store.Apply(ctx, s.Store, f.over(record))
	} else {
		err = s.openSlot(ctx, sender, record, &f, request.Size)
	}
	if err != nil {
		return none, err
	}
	if stored {
		return f.Object.answer(mailwire.FileStored), nil
	}
	url, err := s.Vault.UploadURL(ctx, f.Slot)
	return mailwire.FileAnswer{Kind: mailwire.FileSlot, URL: url}, err
}

// admit sets the file's recipients. Once it is stored they can only be added to,
// since a message may have gone to the earlier ones.
func (f *file) admit(request mailwire.CreateFile) bool {
	if f.Object == nil {
		f.Recipients = nil
	}
	f.Recipients = sharness.SortRecipients(append(f.Recipients, request.Recipients...))
	return f.Object == nil || (f.Object.Size == request.Size && len(f.Recipients) <= 2*sharness.MaxRecipients)
}

func (s *Files) openSlot(ctx context.Context, sender *registry.Agent, record store.Record, f *file, size int64) error {
	slot, open, cost := s.Vault.NewSlot(sender.AgentID.String(), size)
	f.Slot = slot
	save := f.over(record)
	refund, err := s.Quotas.Charge(ctx, sender.Account(), cost+int64(len(save.Value))+quota.RecordWeight)
	if err != nil {
		return err
	}
	if err := store.Apply(ctx, s.Store, open, save); err != nil {
		refund()
		return err
	}
	return nil
}

func (s *Files) commit(ctx context.Context, sender *registry.Agent, request mailwire.CommitFile) (none mailwire.FileAnswer, _ error) {
	var digest manifest.Digest
	if canon.DecodeBase64Into(digest[:], []byte(request.SHA256)) != nil {
		return none, web.Malformed.Because(errors.New("sha256 must be 32 bytes in base64url, without padding"))
	}
	record, f, err := files.Get(ctx, s.Store, keyOf(sender.AgentID, request.ID))
	now := s.Now()
	switch {
	case err != nil:
		return none, err
	case f.Object != nil && f.Object.SHA256 != request.SHA256:
		return only(mailwire.FileConflict)
	case f.Object.fresh(now):
		return f.Object.answer(mailwire.FileStored), nil
	case now.After(f.Slot.Until):
		return only(mailwire.FileNotFound)
	}

	until := now.Add(attachment.SendWindow)
	f.Object = &object{Size: f.Slot.Size, SHA256: request.SHA256, Until: until, Expires: until.Add(s.Retention)}
	f.Object.Blob, err = s.Vault.Keep(ctx, f.Slot, digest, f.Object.Expires)
	if errors.Is(err, attachment.ErrMismatch) {
		// Unless a racing commit has just taken the upload away, which the check finds out.
		return mailwire.FileAnswer{Kind: mailwire.FileMismatch}, store.Apply(ctx, s.Store, record.Unchanged())
	}
	if err != nil {
		return none, err
	}
	// A crash here leaves the copy to expire. After a fault the record may name it.
	err = store.Apply(ctx, s.Store, f.over(record))
	if _, lost := store.Failed(err); lost {
		s.Vault.Discard(ctx, f.Object.Blob)
	}
	if err != nil {
		return none, err
	}
	s.Vault.Discard(ctx, f.Slot.Blob)
	return f.Object.answer(mailwire.FileStored), nil
}

func (s *Files) open(ctx context.Context, reader *registry.Agent, request mailwire.OpenFile) (none mailwire.FileAnswer, _ error) {
	_, f, err := files.Get(ctx, s.Store, keyOf(request.Sender, request.ID))
	if err != nil {
		return none, err
	}
	kept := f.Object != nil && s.Now().Before(f.Object.Expires)
	allowed := reader.AgentID == request.Sender || slices.Contains(f.Recipients, reader.AgentID)
	if !kept || !allowed {
		return only(mailwire.FileNotFound) // a stranger learns nothing of a file that exists
	}
	answer := f.Object.answer(mailwire.FileTicket)
	answer.URL, answer.Ticket, err = s.Vault.Ticket(ctx, reader.AgentID.String(), f.Object.Blob, f.Object.Size)
	return answer, err
}
