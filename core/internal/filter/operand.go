package filter

import (
	"strconv"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// class is what is known of an operand before there is a record.
type class string

const (
	// classHeader is text that takes the class of what it is compared with.
	classHeader    class = "a header"
	classString    class = "a string"
	classNumber    class = "a number"
	classCondition class = "a condition"
)

// operand is a compiled expression.
type operand struct {
	class  class
	offset int
	eval   func(*driver.Record) value
	// test is set for classCondition, and saves going through eval.
	test condition
}

func constant(c class, offset int, v value) operand {
	return operand{class: c, offset: offset, eval: func(*driver.Record) value { return v }}
}

// fields are the JMS names of a record's own fields.
var fields = map[string]func(*driver.Record) value{
	"JMSMessageID":     func(r *driver.Record) value { return textUnlessEmpty(r.ID) },
	"JMSCorrelationID": func(r *driver.Record) value { return textUnlessEmpty(r.CorrelationID) },
	"JMSType":          func(r *driver.Record) value { return textUnlessEmpty(r.Subject) },
	"JMSXGroupID":      func(r *driver.Record) value { return textUnlessEmpty(r.Key) },
}

func textUnlessEmpty(s string) value {
	if s == "" {
		return value{}
	}
	return textValue(s)
}

// compiler keeps the first error, so that the walk over the tree need not stop.
type compiler struct {
	err error
}

func (c *compiler) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *compiler) require(o operand, want class) operand {
	if o.class != want && o.class != classHeader {
		c.fail(errorAt(o.offset, "expected %s, found %s", want, o.class))
	}
	return o
}

func (c *compiler) sum(n *sumNode) operand {
	result := c.product(n.First)
	for i, term := range n.Rest {
		result = c.arithmetic(n.Operators[i][0], result, c.product(term))
	}
	return result
}

func (c *compiler) product(n *productNode) operand {
	result := c.signed(n.First)
	for i, factor := range n.Rest {
		result = c.arithmetic(n.Operators[i][0], result, c.signed(factor))
	}
	return result
}

func (c *compiler) arithmetic(operator byte, left, right operand) operand {
	a, b := c.require(left, classNumber).eval, c.require(right, classNumber).eval
	return operand{class: classNumber, offset: left.offset, eval: func(r *driver.Record) value {
		return calculate(operator, a(r), b(r))
	}}
}

func (c *compiler) signed(n *signedNode) operand {
	atom := c.atom(n.Atom)
	if len(n.Signs) == 0 {
		return atom
	}
	apply := value.number
	if strings.Count(strings.Join(n.Signs, ""), "-")%2 == 1 {
		apply = negate
	}
	eval := c.require(atom, classNumber).eval
	return operand{class: classNumber, offset: n.Pos.Offset, eval: func(r *driver.Record) value { return apply(eval(r)) }}
}

func (c *compiler) atom(n *atomNode) operand {
	offset := n.Pos.Offset
	switch {
	case n.Group != nil:
		return c.or(n.Group)
	case n.String != "":
		return constant(classString, offset, textValue(unquote(n.String)))
	case n.Number != "":
		return constant(classNumber, offset, c.numberLiteral(n.Number, offset))
	case n.Keyword != "":
		if n.Keyword == "NULL" {
			c.fail(errorAt(offset, "nothing compares with NULL: write IS NULL or IS NOT NULL"))
		}
		t := truthOf(n.Keyword == "TRUE")
		return conditionOperand(offset, func(*driver.Record) truth { return t })
	case n.QuotedName != "":
		return header(unquote(n.QuotedName), offset)
	case fields[n.Name] != nil:
		return operand{class: classHeader, offset: offset, eval: fields[n.Name]}
	case strings.HasPrefix(n.Name, "JMS"):
		// Taken as a header, it would be null and silently pass over every message.
		c.fail(errorAt(offset, "the JMS field %s is not available; a header of that name needs double quotes", n.Name))
	}
	return header(n.Name, offset)
}

func header(name string, offset int) operand {
	return operand{class: classHeader, offset: offset, eval: func(r *driver.Record) value {
		if s, ok := r.Header(name); ok {
			return textValue(s)
		}
		return value{}
	}}
}

// numberLiteral reads Java's notation, except for octal.
func (c *compiler) numberLiteral(literal string, offset int) value {
	literal = strings.TrimSuffix(strings.ToLower(literal), "l")
	if digits, ok := strings.CutPrefix(literal, "0x"); ok {
		n, err := strconv.ParseInt(digits, 16, 64)
		if err != nil {
			c.fail(errorAt(offset, "%s is out of range", literal))
		}
		return integerValue(n)
	}
	if _, rest := cutDigits(literal); rest == "" && len(literal) > 1 && literal[0] == '0' {
		c.fail(errorAt(offset, "%s would be octal in JMS: drop the leading zero, or quote it as a string", literal))
	}
	return readNumber(strings.TrimRight(literal, "fd"))
}
