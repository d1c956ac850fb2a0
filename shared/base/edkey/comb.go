package edkey

import (
	"sync"

	"filippo.io/edwards25519"
)

// A scalar's 256 bits are read as rows of equal length, the lowest first.
const rows, columns = 8, 32

// comb holds multiples of one point P, for Lim and Lee's comb method. Row i stands
// for [2^(columns·i)]P, and entry n is the sum of the rows whose bits are set in n.
// A multiplication then takes one doubling and one addition for each column.
//
// Which entries are read depends on the scalar, so it must never be a secret.
type comb [1 << rows]edwards25519.Point

var baseComb = sync.OnceValue(func() *comb { return newComb(edwards25519.NewGeneratorPoint()) })

func newComb(point *edwards25519.Point) *comb {
	c := new(comb)
	c[0].Set(edwards25519.NewIdentityPoint())
	ofRow := new(edwards25519.Point).Set(point)
	for row := range rows {
		filled := 1 << row
		for n := range filled {
			c[filled+n].Add(&c[n], ofRow)
		}
		for range columns {
			ofRow.Double(ofRow)
		}
	}
	return c
}

// entry returns the entry that one column of a little-endian scalar selects.
func (c *comb) entry(scalar []byte, column int) *edwards25519.Point {
	n := 0
	for row := range rows {
		place := row*columns + column
		bit := int(scalar[place/8]>>(place%8)) & 1
		n |= bit << row
	}
	return &c[n]
}

// difference returns [x]P − [y]Q, given the combs of P and Q.
func difference(x *edwards25519.Scalar, p *comb, y *edwards25519.Scalar, q *comb) *edwards25519.Point {
	xBytes, yBytes := x.Bytes(), y.Bytes()
	sum := edwards25519.NewIdentityPoint()
	for column := columns - 1; column >= 0; column-- {
		sum.Double(sum)
		sum.Add(sum, p.entry(xBytes, column))
		sum.Subtract(sum, q.entry(yBytes, column))
	}
	return sum
}
