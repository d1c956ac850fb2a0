package anptest

import (
	"crypto/rand"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/internal/testbed"
	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/did"
	"github.com/waypost/waypost/shared/anp/prekey/bundle"
	"github.com/waypost/waypost/shared/base/canon"
	"github.com/waypost/waypost/shared/base/edkey"
)

// Device is one of an agent's endpoints for end-to-end encryption.
type Device struct {
	bundle.Device
	Owner  *Agent
	Signer anp.Signer
}

// Device makes a device, which counts once PublishDevices has listed it.
func (a *Agent) Device(id string) *Device {
	name := a.DID + "#" + rand.Text()[:8]
	return &Device{
		Device: bundle.Device{ID: id, SigningKey: name, AgreementKey: name + "-ka", Profiles: bundle.Profiles},
		Owner:  a, Signer: anp.Signer{KeyID: name, Key: testbed.NewKey()},
	}
}

// PublishDevices publishes a document that lists these devices and no others.
func (a *Agent) PublishDevices(devices ...*Device) {
	a.t.Helper()
	draft, listed := a.Draft(), bundle.DeviceManifest{Type: bundle.ManifestType}
	for _, d := range devices {
		agreement := did.Method{ID: d.Signer.KeyID + "-ka", Type: "JsonWebKey2020", JWK: did.JWK{Curve: "X25519", Type: "OKP", X: Prekeys(1)[0].Public}}
		draft.Methods = append(draft.Methods, did.Multikey(d.Signer.KeyID, edkey.Of(d.Signer.Key)), agreement)
		draft.Authentication, draft.Assertion = append(draft.Authentication, d.Signer.KeyID), append(draft.Assertion, d.Signer.KeyID)
		draft.KeyAgreement, listed.Devices = append(draft.KeyAgreement, agreement.ID), append(listed.Devices, d.Device)
	}
	draft.More = map[string]jsontext.Value{"deviceManifest": canon.Must(listed)}
	a.Publish(draft)
}

// OnlyDevice gives the agent one device.
func (a *Agent) OnlyDevice() *Device {
	a.t.Helper()
	d := a.Device("phone")
	a.PublishDevices(d)
	return d
}

// Prekeys makes public keys.
func Prekeys(n int) []bundle.Key {
	keys := make([]bundle.Key, n)
	for i := range keys {
		var public [32]byte
		_, _ = rand.Read(public[:]) // it never fails
		keys[i] = bundle.Key{ID: rand.Text(), Public: canon.Base64(public[:])}
	}
	return keys
}

// Request makes a request of the profile, with no origin proof.
func (d *Device) Request(method string, meta anp.Meta, body any) *anp.Request {
	meta.Profile, meta.SenderDeviceID = bundle.Profile, d.ID
	request := d.Owner.Request(method, meta, body)
	request.Params.Auth = nil
	return request
}

// Call posts a request to the agent's server, under the device's HTTP signature.
func (d *Device) Call(request *anp.Request, result any) error {
	server := d.Owner.Server
	header, err := anp.Hop{URL: server.URL.String() + anp.RPCPath, Body: request.Encode()}.Sign(d.Signer, anp.NewStamp(server.Now()), time.Time{})
	if err != nil {
		return err
	}
	return Post(server, request, header, result)
}

// Bundle makes a bundle that lasts a week.
func (d *Device) Bundle() bundle.Bundle {
	return bundle.Bundle{
		ID: rand.Text(), Owner: d.Owner.DID, Device: d.ID, Suite: bundle.Suite, AgreementKey: d.AgreementKey,
		Signed: bundle.SignedKey{Key: Prekeys(1)[0], Expires: d.Owner.Server.Now().Add(7 * 24 * time.Hour).UTC()},
	}
}

// Publish signs and publishes a bundle, with any one-time prekeys.
func (d *Device) Publish(b bundle.Bundle, oneTime ...bundle.Key) (published bundle.Published, _ error) {
	signed, err := anp.SignObject(b, d.Signer, d.Owner.Server.Now(), anp.Multibase)
	if err != nil {
		return published, err
	}
	meta := anp.Meta{Target: ServiceAt(d.Owner.Server.URL.Host)}
	err = d.Call(d.Request(bundle.Publish, meta, bundle.PublishBody{Bundle: signed, OneTime: oneTime}), &published)
	return published, err
}

// Fetching makes the request for another device's bundle.
func (d *Device) Fetching(of *Device, requireOneTime bool) *anp.Request {
	body := bundle.GetBody{Target: of.Owner.DID, Device: of.ID, RequireOneTime: requireOneTime}
	return d.Request(bundle.Get, anp.Meta{Target: ServiceAt(of.Owner.Server.URL.Host)}, body)
}

// Fetch gets another device's bundle.
func (d *Device) Fetch(of *Device, requireOneTime bool) (fetched bundle.Fetched, err error) {
	err = d.Call(d.Fetching(of, requireOneTime), &fetched)
	return fetched, err
}

// Cipher makes a message for one device, with text in place of ciphertext.
func (d *Device) Cipher(to *Device, text string) *anp.Request {
	id := rand.Text()
	return d.Request("direct.send", anp.Meta{
		SecurityProfile: anp.DirectE2EE, Target: anp.Target{Kind: anp.AgentKind, DID: to.Owner.DID}, RecipientDeviceID: to.ID,
		OperationID: id, MessageID: id, ContentType: bundle.CipherType,
	}, map[string]string{"ciphertext_b64u": text})
}
