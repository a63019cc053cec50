package filter

import "github.com/ferry/ferry/core/driver"

type condition func(*driver.Record) truth

func compileSelector(selector string) (condition, error) {
	tree, err := parse(selector)
	if err != nil {
		return nil, err
	}
	var c compiler
	test := c.condition(c.or(tree))
	return test, c.err
}

func conditionOperand(offset int, test condition) operand {
	return operand{class: classCondition, offset: offset, test: test, eval: func(r *driver.Record) value {
		return booleanValue(test(r))
	}}
}

func (c *compiler) condition(o operand) condition {
	if c.require(o, classCondition).test != nil {
		return o.test
	}
	return func(r *driver.Record) truth { return o.eval(r).truth() }
}

func (c *compiler) or(n *orNode) operand { return join(c, n.Terms, c.and, anyOf) }

func (c *compiler) and(n *andNode) operand { return join(c, n.Terms, c.not, allOf) }

func join[Node any](c *compiler, nodes []Node, compile func(Node) operand, combine func(...condition) condition) operand {
	first := compile(nodes[0])
	if len(nodes) == 1 {
		return first
	}
	tests := []condition{c.condition(first)}
	for _, n := range nodes[1:] {
		tests = append(tests, c.condition(compile(n)))
	}
	return conditionOperand(first.offset, combine(tests...))
}

func anyOf(tests ...condition) condition {
	return func(r *driver.Record) truth {
		result := no
		for i := 0; i < len(tests) && result != yes; i++ {
			result = max(result, tests[i](r))
		}
		return result
	}
}

func allOf(tests ...condition) condition {
	return func(r *driver.Record) truth {
		result := yes
		for i := 0; i < len(tests) && result != no; i++ {
			result = min(result, tests[i](r))
		}
		return result
	}
}

func negatedIf(negated bool, test condition) condition {
	if !negated {
		return test
	}
	return func(r *driver.Record) truth { return test(r).not() }
}

func (c *compiler) not(n *notNode) operand {
	result := c.sum(n.Subject)
	if n.Test != nil {
		result = conditionOperand(result.offset, c.test(result, n.Test))
	}
	if len(n.Nots) == 0 {
		return result
	}
	return conditionOperand(result.offset, negatedIf(len(n.Nots)%2 == 1, c.condition(result)))
}

func (c *compiler) test(subject operand, n *testNode) condition {
	switch {
	case n.Null:
		return negatedIf(n.IsNot, func(r *driver.Record) truth { return truthOf(subject.eval(r).kind == null) })
	case n.Operator == "=" || n.Operator == "<>":
		return negatedIf(n.Operator == "<>", c.equalsAny(subject, n.Right))
	case n.In != nil:
		return negatedIf(n.Not, c.equalsAny(subject, n.In...))
	case n.Like != nil:
		return negatedIf(n.Not, c.like(subject, n.Like))
	case n.Low != nil:
		return c.between(subject, n)
	default:
		return c.order(subject, n.Operator, n.Right)
	}
}

// equalsAny evaluates its subject once, as does between: were it once for each
// comparison, nesting would take exponential time.
func (c *compiler) equalsAny(subject operand, nodes ...*sumNode) condition {
	choices := make([]operand, len(nodes))
	for i, n := range nodes {
		choices[i] = c.sum(n)
		switch other := choices[i].class; {
		case subject.class == classNumber && other == classString:
			c.fail(errorAt(subject.offset, `a number cannot equal a string; a header name with a hyphen needs quotes, as in "content-type"`))
		case subject.class != classHeader:
			c.require(choices[i], subject.class)
		}
	}
	return func(r *driver.Record) truth {
		v := subject.eval(r)
		result := no
		for i := 0; i < len(choices) && result != yes; i++ {
			choice := &choices[i]
			result = max(result, equal(v, choice.eval(r), subject.class == classString || choice.class == classString))
		}
		return result
	}
}

// equal is false for values of unlike types, as in JMS.
func equal(a, b value, asText bool) truth {
	switch {
	case a.kind == null || b.kind == null:
		return unknown
	case asText:
		return truthOf(a.text == b.text)
	case a.kind == boolean || b.kind == boolean:
		return truthOf(a.truth() == b.truth())
	}
	if x, y := a.number(), b.number(); x.isNumber() && y.isNumber() {
		return truthOf(compareNumbers(x, y) == 0)
	}
	return truthOf(a.kind == text && b.kind == text && a.text == b.text)
}

// ordering is an operator's answers to less, equal and greater.
type ordering [3]truth

var orderings = map[string]*ordering{
	"<":  {yes, no, no},
	"<=": {yes, yes, no},
	">":  {no, no, yes},
	">=": {no, yes, yes},
}

func (o *ordering) holds(a, b value) truth {
	if a.kind == null || b.kind == null {
		return unknown
	}
	if a, b = a.number(), b.number(); a.isNumber() && b.isNumber() {
		return o[compareNumbers(a, b)+1]
	}
	return no
}

func (c *compiler) order(subject operand, operator string, right *sumNode) condition {
	a, b := c.require(subject, classNumber).eval, c.require(c.sum(right), classNumber).eval
	order := orderings[operator]
	return func(r *driver.Record) truth { return order.holds(a(r), b(r)) }
}

func (c *compiler) between(subject operand, n *testNode) condition {
	eval := c.require(subject, classNumber).eval
	low, high := c.require(c.sum(n.Low), classNumber).eval, c.require(c.sum(n.High), classNumber).eval
	if n.Not {
		below, above := orderings["<"], orderings[">"]
		return func(r *driver.Record) truth {
			v := eval(r)
			return max(below.holds(v, low(r)), above.holds(v, high(r)))
		}
	}
	atLeast, atMost := orderings[">="], orderings["<="]
	return func(r *driver.Record) truth {
		v := eval(r)
		return min(atLeast.holds(v, low(r)), atMost.holds(v, high(r)))
	}
}

func (c *compiler) like(subject operand, n *likeNode) condition {
	eval := c.require(subject, classString).eval
	pattern, err := compileLike(n)
	c.fail(err)
	return func(r *driver.Record) truth {
		v := eval(r)
		if v.kind == null {
			return unknown
		}
		return truthOf(pattern.match(v.text))
	}
}
