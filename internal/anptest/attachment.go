package anptest

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/attachment/manifest"
	"github.com/waypost/waypost/shared/anp/did"
	"github.com/waypost/waypost/shared/base/canon"
)

// ServiceAt is the target for the service at a host.
func ServiceAt(host string) anp.Target {
	return anp.Target{Kind: anp.ServiceKind, DID: did.OfHost(host)}
}

// Control signs a call of the attachment profile for the agent's own service.
func (a *Agent) Control(method string, body any) *anp.Request {
	return a.Request(method, anp.Meta{Profile: manifest.Profile, Target: ServiceAt(a.Server.URL.Host)}, body)
}

// Slot creates a slot. It fills in a new ID, and the plain modes if there are none.
func (a *Agent) Slot(body manifest.SlotBody) (slot manifest.Slot) {
	a.t.Helper()
	if body.AttachmentID = rand.Text(); body.Mode == "" {
		body.Security, body.Mode = anp.TransportProtected, manifest.Plain
	}
	must(a.t, a.Call(a.Control(manifest.CreateSlot, body), &slot))
	return slot
}

// Reply is the answer to a transfer.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Put uploads to a slot, and returns the status.
func (a *Agent) Put(slot manifest.Slot, content []byte) int {
	a.t.Helper()
	return a.transfer(http.MethodPut, slot.UploadURI, "", content).Status
}

// Get asks for an object with a ticket, if there is one.
func (a *Agent) Get(uri, ticket string) Reply {
	a.t.Helper()
	return a.transfer(http.MethodGet, uri, ticket, nil)
}

func (a *Agent) transfer(method, uri, ticket string, content []byte) Reply {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, uri, bytes.NewReader(content))
	must(a.t, err)
	if ticket != "" {
		request.Header.Set("Authorization", "Bearer "+ticket)
	}
	response, err := a.Server.Client.Do(request)
	must(a.t, err)
	defer response.Body.Close()
	var body strings.Builder
	body.Grow(int(max(response.ContentLength, 0))) // or a benchmark would time its growth
	_, err = io.Copy(&body, response.Body)
	must(a.t, err)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: body.String()}
}

// Commitment is the body that commits plain content to a slot.
func Commitment(slot manifest.Slot, content []byte) manifest.CommitBody {
	return manifest.CommitBody{
		AttachmentID: slot.AttachmentID, SlotID: slot.SlotID, CommitToken: slot.CommitToken,
		Size: manifest.Size(len(content)), Digest: sha256.Sum256(content), Mode: manifest.Plain,
	}
}

// Commit commits a slot's upload, and returns its entry for a manifest.
func (a *Agent) Commit(body manifest.CommitBody) (manifest.Attachment, error) {
	var committed manifest.Committed
	err := a.Call(a.Control(manifest.CommitObject, body), &committed)
	return Entry(body, committed.ObjectURI), err
}

// Entry describes a committed object for a manifest.
func Entry(body manifest.CommitBody, uri string) manifest.Attachment {
	return manifest.Attachment{
		ID: body.AttachmentID, MIMEType: "application/octet-stream", Size: body.Size, Digest: body.Digest,
		Access: manifest.Access{ObjectURI: uri}, Encryption: manifest.Encryption{Mode: body.Mode},
	}
}

// Upload takes plain content from a new slot to its commit.
func (a *Agent) Upload(content []byte) manifest.Attachment {
	a.t.Helper()
	slot := a.Slot(manifest.SlotBody{Size: new(manifest.Size(len(content)))})
	if status := a.Put(slot, content); status != http.StatusOK {
		a.t.Fatalf("the upload got %d", status)
	}
	attachment, err := a.Commit(Commitment(slot, content))
	must(a.t, err)
	return attachment
}

// Attach signs a message that lists attachments, for an agent or a group.
func (a *Agent) Attach(kind, to string, attachments ...manifest.Attachment) *anp.Request {
	method, meta := "direct.send", anp.Meta{
		Profile: anp.DirectProfile, Target: anp.Target{Kind: kind, DID: to}, MessageID: rand.Text(), ContentType: anp.ManifestType,
	}
	if kind == anp.GroupKind {
		method, meta.Profile = "group.send", "anp.group.base.v2"
	}
	return a.Request(method, meta, anp.Content{Payload: canon.Must(manifest.Message{Attachments: attachments})})
}

// TicketFor is the body with which the agent asks for an attachment of a message.
func (a *Agent) TicketFor(sent *anp.Request, attachment manifest.Attachment) (body manifest.TicketBody) {
	body.Binding = manifest.Binding{
		AttachmentID: attachment.ID, ObjectURI: attachment.Access.ObjectURI, RequesterDID: a.DID,
		MessageID: sent.Meta.MessageID, Security: sent.Meta.SecurityProfile, TargetDID: sent.Meta.Target.DID,
	}
	if sent.Meta.Target.Kind == anp.GroupKind {
		body.TargetDID, body.GroupDID = "", sent.Meta.Target.DID
	}
	return body
}

// Ticket asks for a ticket, through the agent's own service.
func (a *Agent) Ticket(body manifest.TicketBody) (string, error) {
	object, err := url.Parse(body.ObjectURI)
	if err != nil {
		return "", err
	}
	var ticket manifest.Ticket
	err = a.Call(a.Request(manifest.GetTicket, anp.Meta{Profile: manifest.Profile, Target: ServiceAt(object.Host)}, body), &ticket)
	return ticket.Token, err
}

// Download gets a ticket for an attachment of a message, and then its bytes.
func (a *Agent) Download(sent *anp.Request, attachment manifest.Attachment) string {
	a.t.Helper()
	ticket, err := a.Ticket(a.TicketFor(sent, attachment))
	must(a.t, err)
	reply := a.Get(attachment.Access.ObjectURI, ticket)
	if reply.Status != http.StatusOK {
		a.t.Fatalf("the download got %d %s", reply.Status, reply.Body)
	}
	return reply.Body
}
