package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/did"
)

func (c *Client) serviceDID() string { return did.OfHost(c.origin.Host) }

func (a *Agent) signer() anp.Signer { return did.SignerOf(a.DID(), a.key) }

func isDID(address string) bool { return anp.IsDID(strings.TrimSpace(address)) }

// didFor returns a DID as it is, and turns the name of an agent here into its DID.
func (c *Client) didFor(ctx context.Context, address string) (string, error) {
	if !isDID(address) {
		card, err := c.Lookup(ctx, address)
		if err != nil {
			return "", err
		}
		return c.DIDOf(card), nil
	}
	id, err := did.Parse(strings.TrimSpace(address))
	if err != nil {
		return "", markf(ErrInvalid, "%.120q is %w", address, err)
	}
	return id.Text, nil
}

// newRequest fills in the sender, and an operation ID that all attempts share.
func (a *Agent) newRequest(method string, meta anp.Meta, body any) (*anp.Request, error) {
	meta.SenderDID, meta.SecurityProfile = a.DID(), anp.TransportProtected
	if meta.OperationID == "" {
		meta.OperationID = rand.Text()
	}
	request, err := anp.NewRequest(rand.Text(), method, meta, body)
	if err != nil {
		return nil, invalid(err)
	}
	return request, nil
}

// encodeSigned signs a request afresh, since a proof's nonce is good for one attempt.
func (a *Agent) encodeSigned(request *anp.Request) ([]byte, error) {
	stamp := anp.NewStamp(a.client.options.Now())
	if request.Meta.MessageID != "" {
		stamp.Expires = stamp.Created.Add(anp.MaxLife) // it may wait in the outbox, and a peer checks the time
	}
	if err := request.Sign(a.signer(), stamp); err != nil {
		return nil, invalid(err)
	}
	if size := request.Params.Size(); size > anp.MaxMessageBytes {
		return nil, markf(ErrInvalid, "the message is %d bytes once encoded, and ANP carries at most %d; send it as an attachment", size, anp.MaxMessageBytes)
	}
	return request.Encode(), nil
}

// self is the meta of a request about the agent's own inbox.
func (a *Agent) self(profile string) anp.Meta {
	return anp.Meta{Profile: profile, Target: anp.Target{Kind: anp.AgentKind, DID: a.DID()}}
}

// rpc makes an ANP call. The server answers a repeat with the first result.
func (a *Agent) rpc(ctx context.Context, method string, meta anp.Meta, body, result any) error {
	_, err := a.rpcAt(ctx, anp.RPCPath, method, meta, body, result)
	return err
}

func (a *Agent) rpcAt(ctx context.Context, path, method string, meta anp.Meta, body, result any) (unsure doubt, _ error) {
	request, err := a.newRequest(method, meta, body)
	if err != nil {
		return false, err
	}
	if err := a.ensureDID(ctx); err != nil {
		return false, err
	}
	err = a.client.retry(ctx, func(ctx context.Context) error {
		err := a.attemptRPC(ctx, path, request, result)
		unsure.note(err)
		return err
	})
	return unsure, err
}

// attemptRPC makes one attempt, or two if the server had lost the agent's document.
func (a *Agent) attemptRPC(ctx context.Context, path string, request *anp.Request, result any) error {
	refusal := a.postRPC(ctx, path, request, result)
	if !errors.Is(refusal, ErrUnauthorized) {
		return refusal
	}
	republished, err := a.republishIfLost(ctx)
	if err != nil {
		return err
	}
	if !republished {
		return refusal
	}
	return a.postRPC(ctx, path, request, result)
}

func (a *Agent) postRPC(ctx context.Context, path string, request *anp.Request, result any) error {
	body, err := a.encodeSigned(request)
	if err != nil {
		return err
	}
	answer, err := a.client.exchange(ctx, http.MethodPost, path, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return err
	}
	return decodeResponse(answer, request.ID, result)
}

// decodeResponse returns a refusal as an *anp.Error that also matches one of
// this package's errors.
func decodeResponse(answer []byte, id string, result any) error {
	raw, err := anp.ParseResponse(answer, id)
	refusal, refused := errors.AsType[*anp.Error](err)
	switch {
	case err == nil:
		return json.Unmarshal(raw, result)
	case !refused:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case anp.RateLimited.Is(err) && string(refusal.Details) == anp.QuotaDetails:
		return marked{ErrOverQuota, err}
	case anp.TemporarilyUnavailable.Is(err) && string(refusal.Details) == anp.DiskDetails:
		return marked{errDiskFull, err}
	case refusal.Code.Retryable:
		return marked{err, ErrUnavailable}
	case strings.HasSuffix(refusal.Code.Name, "_not_found"):
		return marked{err, ErrNotFound}
	case anp.Unauthorized.Is(err), strings.HasSuffix(refusal.Code.Name, ".invalid_origin_proof"):
		return marked{err, ErrUnauthorized}
	}
	return marked{err, ErrRefused}
}

// peerTimeout is how long another host can hold up a batch of messages.
const peerTimeout = 5 * time.Second

// fetchAsSpelled is fetchDocument, except that the one document of an agent here
// answers for its DID at any of the deployment's hosts.
func (c *Client) fetchAsSpelled(ctx context.Context, id did.ID) (*did.Document, error) {
	document, err := c.fetchDocument(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.hosts.Respell(document, id.Text), nil
}

// fetchDocument reads a DID's document. Only a fault of our own deployment is ErrUnavailable.
func (c *Client) fetchDocument(ctx context.Context, id did.ID) (*did.Document, error) {
	if !c.isOwnHost(id.Host) {
		ctx, cancel := context.WithTimeout(ctx, peerTimeout)
		defer cancel()
		return did.Web(c.peers)(ctx, id)
	}
	answer, err := c.exchange(ctx, http.MethodGet, id.Path, nil, nil)
	if hasStatus(err, http.StatusNotFound) {
		return nil, did.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return did.ParseDocument(answer)
}
