package anptest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/waypost/waypost/internal/testbed"
	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/did"
	"github.com/waypost/waypost/shared/sharness"
)

// Agent is a registered agent that has published a DID document.
type Agent struct {
	DID        string
	Signer     anp.Signer
	Registered *testbed.Agent
	// Server is where its calls go.
	Server *testbed.Service

	t testing.TB
}

// Join publishes a document for a registered agent of any deployment.
func Join(t testing.TB, registered *testbed.Agent) *Agent {
	t.Helper()
	a := Known(t, registered)
	a.Publish(a.Draft())
	return a
}

// Known is Join for an agent that has published its document already.
func Known(t testing.TB, registered *testbed.Agent) *Agent {
	id := did.OfAgent(registered.Service.URL.Host, string(registered.AgentName), registered.PublicKey)
	return &Agent{DID: id, Signer: did.SignerOf(id, registered.Key), Registered: registered, Server: registered.Service, t: t}
}

// Draft returns the agent's document, naming its server.
func (a *Agent) Draft() *did.Draft {
	return did.NewDraft(a.Signer, did.Service{Endpoint: a.Server.URL.String() + anp.RPCPath, DID: did.OfHost(a.Server.URL.Host)})
}

// Publish signs and publishes a document where the agent is registered.
func (a *Agent) Publish(draft *did.Draft) {
	a.t.Helper()
	document, err := draft.Sign(a.Signer, a.Server.Now())
	must(a.t, err)
	if reply := a.Registered.Call(anp.PublishPath, anp.Publication{Document: document.JSON}); reply.Status != http.StatusOK {
		a.t.Fatalf("publishing %s: %d %s", a.DID, reply.Status, reply.Body)
	}
}

// MoveTo publishes a document that names another server.
func (a *Agent) MoveTo(server *testbed.Service) {
	a.t.Helper()
	a.Server = server
	a.Publish(a.Draft())
}

// Request signs a request. It fills in the sender, and where they are missing
// the security profile and a new operation ID.
func (a *Agent) Request(method string, meta anp.Meta, body any) *anp.Request {
	meta.SenderDID = a.DID
	if meta.SecurityProfile == "" {
		meta.SecurityProfile = anp.TransportProtected
	}
	if meta.OperationID == "" {
		meta.OperationID = rand.Text()
	}
	request, err := anp.NewRequest(rand.Text(), method, meta, body)
	if err != nil {
		panic(err)
	}
	if err := request.Sign(a.Signer, anp.NewStamp(a.Server.Now())); err != nil {
		panic(err)
	}
	return request
}

// Text signs a direct message.
func (a *Agent) Text(to, text string) *anp.Request {
	id := rand.Text()
	return a.Request("direct.send", anp.Meta{
		Profile: anp.DirectProfile, Target: anp.Target{Kind: anp.AgentKind, DID: to}, OperationID: id, MessageID: id, ContentType: "text/plain",
	}, anp.Content{Text: &text})
}

// Own signs a request whose target is the agent itself.
func (a *Agent) Own(method, profile string, body any) *anp.Request {
	return a.Request(method, anp.Meta{Profile: profile, Target: anp.Target{Kind: anp.AgentKind, DID: a.DID}}, body)
}

// Call posts a request to the agent's server. See Post.
func (a *Agent) Call(request *anp.Request, result any) error {
	return Post(a.Server, request, nil, result)
}

// Post posts a request, with any headers, and decodes its result unless that is
// nil. A refusal is an *anp.Error.
func Post(to *testbed.Service, request *anp.Request, header http.Header, result any) error {
	if header == nil {
		header = http.Header{"Content-Type": {"application/json"}}
	}
	reply := to.Do(&sharness.Request{Path: anp.RPCPath, Header: header, Body: request.Encode()})
	if reply.Status != http.StatusOK {
		return fmt.Errorf("HTTP %d %s", reply.Status, reply.Body)
	}
	if request.ID == "" && reply.Body == "" {
		return nil
	}
	raw, err := anp.ParseResponse([]byte(reply.Body), request.ID)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(raw, result)
}

// Delta reads one page of the agent's inbox.
func (a *Agent) Delta(body anp.DeltaBody) (delta anp.Delta) {
	a.t.Helper()
	must(a.t, a.Call(a.Own("sync.delta", anp.InboxProfile, body), &delta))
	return delta
}

// Inbox reads all of the agent's inbox.
func (a *Agent) Inbox() (all []anp.Delivery) {
	a.t.Helper()
	for page := (anp.Delta{HasMore: true}); page.HasMore; all = append(all, page.Messages...) {
		page = a.Delta(anp.DeltaBody{Since: &page.NextSince})
	}
	return all
}

// Texts returns the text of each message in the agent's inbox that has one.
func (a *Agent) Texts() (texts []string) {
	a.t.Helper()
	for _, delivery := range a.Inbox() {
		var content anp.Content
		if must(a.t, json.Unmarshal(delivery.Params.Body, &content)); content.Text != nil {
			texts = append(texts, *content.Text)
		}
	}
	return texts
}

// Status asks what became of a direct message.
func (a *Agent) Status(sent *anp.Request) (status anp.Status) {
	a.t.Helper()
	body := anp.StatusBody{TargetDID: sent.Meta.Target.DID, MessageID: sent.Meta.MessageID}
	must(a.t, a.Call(a.Own("delivery.status", anp.WaypostProfile, body), &status))
	return status
}
