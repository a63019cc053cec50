package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/ferry/ferry/core/driver"
)

// The grammar recurses only through parentheses and never backtracks, so that
// checkLimits bounds both the stack and the time. Types are checked afterwards.
type (
	orNode struct {
		Terms []*andNode `parser:"@@ ('OR' @@)*"`
	}
	andNode struct {
		Terms []*notNode `parser:"@@ ('AND' @@)*"`
	}
	notNode struct {
		Nots    []string  `parser:"@'NOT'*"`
		Subject *sumNode  `parser:"@@"`
		Test    *testNode `parser:"@@?"`
	}
	testNode struct {
		Pos      lexer.Position
		Operator string     `parser:"( @('=' | '<>' | '<=' | '>=' | '<' | '>')"`
		Right    *sumNode   `parser:"  @@"`
		IsNot    bool       `parser:"| 'IS' @'NOT'?"`
		Null     bool       `parser:"  @'NULL'"`
		Not      bool       `parser:"| @'NOT'?"`
		Low      *sumNode   `parser:"  ( 'BETWEEN' @@"`
		High     *sumNode   `parser:"    'AND' @@"`
		In       []*sumNode `parser:"  | 'IN' '(' @@ (',' @@)* ')'"`
		Like     *likeNode  `parser:"  | 'LIKE' @@ ) )"`
	}
	likeNode struct {
		Pos     lexer.Position
		Pattern string `parser:"@String"`
		Escape  string `parser:"('ESCAPE' @String)?"`
	}
	sumNode struct {
		First     *productNode   `parser:"@@"`
		Operators []string       `parser:"( @('+' | '-')"`
		Rest      []*productNode `parser:"  @@ )*"`
	}
	productNode struct {
		First     *signedNode   `parser:"@@"`
		Operators []string      `parser:"( @('*' | '/')"`
		Rest      []*signedNode `parser:"  @@ )*"`
	}
	signedNode struct {
		Pos   lexer.Position
		Signs []string  `parser:"@('+' | '-')*"`
		Atom  *atomNode `parser:"@@"`
	}
	atomNode struct {
		Pos        lexer.Position
		Name       string  `parser:"  @Name"`
		QuotedName string  `parser:"| @QuotedName"`
		String     string  `parser:"| @String"`
		Number     string  `parser:"| @Number"`
		Keyword    string  `parser:"| @('TRUE' | 'FALSE' | 'NULL')"`
		Group      *orNode `parser:"| '(' @@ ')'"`
	}
)

var keywords = []string{"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}

var parser = sync.OnceValue(func() *participle.Parser[orNode] {
	tokens := lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `\s+`},
		{Name: "String", Pattern: `'(?:[^']|'')*'`},
		{Name: "QuotedName", Pattern: `"(?:[^"]|"")*"`},
		{Name: "Number", Pattern: `0[xX][0-9a-fA-F]+[lL]?|\d+[lL]|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?[fFdD]?`},
		{Name: "Name", Pattern: `[\pL_$][\pL\pN_$]*`},
		{Name: "Symbol", Pattern: `<>|<=|>=|[-+*/=<>(),]`},
	})
	symbol := tokens.Symbols()["Symbol"]
	markKeyword := func(t lexer.Token) (lexer.Token, error) {
		if upper := strings.ToUpper(t.Value); len(upper) == len(t.Value) && slices.Contains(keywords, upper) {
			t.Type, t.Value = symbol, upper
		}
		return t, nil
	}
	return participle.MustBuild[orNode](participle.Lexer(tokens), participle.Map(markKeyword, "Name"), participle.UseLookahead(0))
})

func parse(selector string) (*orNode, error) {
	if err := checkLimits(selector); err != nil {
		return nil, err
	}
	tree, err := parser().ParseString("", selector)
	if unexpected, ok := errors.AsType[*participle.UnexpectedTokenError](err); ok {
		if unexpected.Unexpected.EOF() {
			return nil, errorAt(len(selector), "unexpected end")
		}
		return nil, errorAt(unexpected.Unexpected.Pos.Offset, "unexpected %q", unexpected.Unexpected.Value)
	}
	if syntax, ok := errors.AsType[participle.Error](err); ok {
		return nil, errorAt(syntax.Position().Offset, "%s", syntax.Message())
	}
	return tree, err
}

func checkLimits(selector string) error {
	if len(selector) > maxSelectorSize {
		return errorAt(maxSelectorSize, "longer than %d bytes", maxSelectorSize)
	}
	var quote rune
	var depth, quoteStart int
	for i, c := range selector {
		switch {
		case c == utf8.RuneError && !strings.HasPrefix(selector[i:], string(utf8.RuneError)):
			return errorAt(i, "not UTF-8")
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote, quoteStart = c, i
		case c == '(':
			if depth++; depth > maxNesting {
				return errorAt(i, "more than %d levels of parentheses", maxNesting)
			}
		case c == ')':
			depth = max(depth-1, 0)
		}
	}
	if quote != 0 {
		return errorAt(quoteStart, "this quote is never closed")
	}
	return nil
}

// errorAt reports a position in bytes, counted from 1.
func errorAt(offset int, format string, args ...any) error {
	return fmt.Errorf("%w selector at position %d: %s", driver.ErrInvalid, offset+1, fmt.Sprintf(format, args...))
}

// unquote strips the quotes of a token, inside which a quote is doubled.
func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}
