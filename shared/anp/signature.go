package anp

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// The life of an origin proof or hop signature.
const (
	// MaxLife is the longest that a signature may ask for.
	MaxLife = time.Hour
	// DefaultLife is that of a signature that names no expiry.
	DefaultLife = 600 * time.Second
	// ClockSkew is allowed at both ends.
	ClockSkew = 60 * time.Second
)

var (
	// ErrOutOfTime means that a signature has expired, is not valid yet, or asks
	// for too long a life.
	ErrOutOfTime = errors.New("the signature is out of time")
	// ErrSignature means that a signature was not made by the key.
	ErrSignature = errors.New("the signature does not verify")
	// ErrDigest means that the content is not what was signed.
	ErrDigest = errors.New("the digest does not match the content")
)

// PublicKey checks signatures. An edkey.Public is one.
type PublicKey interface {
	Verify(message, signature []byte) bool
}

// Signer is a private key, and the DID URL that names it in a document.
type Signer struct {
	KeyID string
	Key   ed25519.PrivateKey
}

// DID is the identity that the signer speaks for.
func (s Signer) DID() string { return keyOwner(s.KeyID) }

func keyOwner(keyID string) string {
	did, _, _ := strings.Cut(keyID, "#")
	return did
}

// Stamp says when a signature holds. Expires and Nonce may be left out.
type Stamp struct {
	Created, Expires time.Time
	Nonce            string
}

// NewStamp returns a stamp for five minutes, with a random nonce.
func NewStamp(now time.Time) Stamp {
	return Stamp{Created: now, Expires: now.Add(5 * time.Minute), Nonce: rand.Text()}
}

// Signature is an RFC 9421 signature that has been read, and not yet verified.
type Signature struct {
	Stamp
	KeyID string

	components []string
	params     string // verbatim, as the last line of the base repeats it
	base       []byte
	value      []byte
}

// DID is the identity that the signature claims.
func (s *Signature) DID() string { return keyOwner(s.KeyID) }

// Deadline is the last moment at which the signature is accepted.
func (s *Signature) Deadline() time.Time {
	if s.Expires.IsZero() {
		return s.Created.Add(DefaultLife + ClockSkew)
	}
	return s.Expires.Add(ClockSkew)
}

// Once identifies the signature for a replay cache: by its key and nonce, or
// without a nonce by all that it signs.
func (s *Signature) Once() string {
	if s.Nonce == "" {
		return string(s.base)
	}
	return s.KeyID + " " + s.Nonce
}

// CheckTime fails with ErrOutOfTime unless the signature holds at now.
func (s *Signature) CheckTime(now time.Time) error {
	switch {
	case !s.Expires.IsZero() && (s.Expires.Before(s.Created) || s.Expires.Sub(s.Created) > MaxLife):
		return fmt.Errorf("%w: it must expire within an hour of its creation", ErrOutOfTime)
	case s.Created.After(now.Add(ClockSkew)):
		return fmt.Errorf("%w: it was created in the future; the time here is %s", ErrOutOfTime, Timestamp(now))
	case now.After(s.Deadline()):
		return fmt.Errorf("%w: it has expired; the time here is %s", ErrOutOfTime, Timestamp(now))
	}
	return nil
}

// Verify checks the signature against a key. It does not check the time.
func (s *Signature) Verify(key PublicKey) error {
	if !key.Verify(s.base, s.value) {
		return ErrSignature
	}
	return nil
}

const maxSignatureInput = 2048

var errSignatureForm = errors.New("not one RFC 9421 signature with created and keyid")

// parseSignature reads the Signature-Input and Signature fields of one signature.
func parseSignature(input, signature string) (_ *Signature, label string, _ error) {
	if len(input) > maxSignatureInput {
		return nil, "", errSignatureForm
	}
	label, params, _ := strings.Cut(input, "=")
	encoded, labelled := strings.CutPrefix(signature, label+"=:")
	encoded, closed := strings.CutSuffix(encoded, ":")
	if !labelled || !closed {
		return nil, "", errSignatureForm
	}
	value, err := base64.StdEncoding.Strict().DecodeString(encoded)
	if err != nil {
		return nil, "", errSignatureForm
	}
	s := &Signature{params: params, value: value}
	if err := s.parseInput(params); err != nil {
		return nil, "", err
	}
	return s, label, nil
}

// parseInput reads the list of components and the parameters that follow it.
func (s *Signature) parseInput(text string) error {
	list, err := httpsfv.UnmarshalList([]string{text})
	if err != nil || len(list) != 1 {
		return errSignatureForm
	}
	inner, isList := list[0].(httpsfv.InnerList)
	if !isList {
		return errSignatureForm
	}
	for _, item := range inner.Items {
		name, isText := item.Value.(string)
		if !isText || len(item.Params.Names()) > 0 {
			return errSignatureForm
		}
		s.components = append(s.components, name)
	}
	for _, name := range inner.Params.Names() {
		value, _ := inner.Params.Get(name)
		if err := s.setParameter(name, value); err != nil {
			return err
		}
	}
	if s.Created.IsZero() || !strings.Contains(s.KeyID, "#") {
		return errSignatureForm
	}
	return nil
}

// setParameter ignores parameters that it does not know.
func (s *Signature) setParameter(name string, value any) error {
	seconds, isNumber := value.(int64)
	text, isText := value.(string)
	valid := true
	switch name {
	case "created":
		s.Created = time.Unix(seconds, 0)
		valid = isNumber
	case "expires":
		s.Expires = time.Unix(seconds, 0)
		valid = isNumber && seconds > 0
	case "nonce":
		s.Nonce = text
		valid = isText
	case "keyid":
		s.KeyID = text
		valid = isText
	}
	if !valid {
		return errSignatureForm
	}
	return nil
}

// signatureBase is the text that is signed, given each component's value.
func signatureBase(components, values []string, params string) []byte {
	base := make([]byte, 0, 512)
	for i, name := range components {
		base = append(base, `"`+name+`": `+values[i]+"\n"...)
	}
	base = append(base, `"@signature-params": `...)
	return append(base, params...)
}

// sign returns the Signature-Input and Signature fields. The official SDK
// rebuilds the parameters, so they must be these, in this order.
func (s Signer) sign(components, values []string, stamp Stamp) (input, signature string) {
	params := fmt.Sprintf(`("%s");created=%d`, strings.Join(components, `" "`), stamp.Created.Unix())
	if !stamp.Expires.IsZero() {
		params += fmt.Sprintf(";expires=%d", stamp.Expires.Unix())
	}
	if stamp.Nonce != "" {
		params += fmt.Sprintf(";nonce=%q", stamp.Nonce)
	}
	params += fmt.Sprintf(";keyid=%q", s.KeyID)
	value := ed25519.Sign(s.Key, signatureBase(components, values, params))
	return "sig1=" + params, "sig1=:" + base64.StdEncoding.EncodeToString(value) + ":"
}

func contentDigest(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(part)
	}
	return "sha-256=:" + base64.StdEncoding.EncodeToString(hash.Sum(nil)) + ":"
}
