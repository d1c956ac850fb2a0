// Package edkey holds strict Ed25519 public keys, which both protocols use.
package edkey

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"

	"filippo.io/edwards25519"

	"github.com/waypost/waypost/shared/base/canon"
)

// Public is a canonically encoded point that is not of small order. Its JSON
// form is the closed JWK {"crv":"Ed25519","kty":"OKP","x":…}. The zero value
// verifies nothing.
type Public struct{ point [ed25519.PublicKeySize]byte }

var errKey = errors.New("not a valid Ed25519 public key")

// Parse checks the 32 bytes of a public key.
func Parse(raw []byte) (Public, error) {
	point, err := new(edwards25519.Point).SetBytes(raw)
	if err != nil || !bytes.Equal(point.Bytes(), raw) ||
		point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return Public{}, errKey
	}
	return Public{[ed25519.PublicKeySize]byte(raw)}, nil
}

// Of returns the public half of a private key.
func Of(key ed25519.PrivateKey) Public {
	return Public{[ed25519.PublicKeySize]byte(key[ed25519.SeedSize:])}
}

// Bytes returns the key's 32 bytes.
func (k Public) Bytes() []byte { return k.point[:] }

const jwkStart, jwkEnd = `{"crv":"Ed25519","kty":"OKP","x":"`, `"}`

func (k Public) jwk() []byte {
	return append(canon.AppendBase64([]byte(jwkStart), k.point[:]), jwkEnd...)
}

// Thumbprint is the base64url RFC 7638 SHA-256 thumbprint.
func (k Public) Thumbprint() string {
	sum := sha256.Sum256(k.jwk())
	return canon.Base64(sum[:])
}

// MarshalJSON writes the JWK.
func (k Public) MarshalJSON() ([]byte, error) { return k.jwk(), nil }

// UnmarshalJSON reads the JWK, in any spelling but with no other member.
func (k *Public) UnmarshalJSON(data []byte) error {
	data, err := canon.Transform(data)
	x, started := bytes.CutPrefix(data, []byte(jwkStart))
	x, ended := bytes.CutSuffix(x, []byte(jwkEnd))
	var raw [ed25519.PublicKeySize]byte
	if err != nil || !started || !ended || canon.DecodeBase64Into(raw[:], x) != nil {
		return errKey
	}
	*k, err = Parse(raw[:])
	return err
}
