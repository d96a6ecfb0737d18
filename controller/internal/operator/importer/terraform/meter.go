package terraform

import (
	"fmt"
	"math"
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// Limits on a configuration. HCL itself has none, and cannot be interrupted.
const (
	maxNesting   = 64
	maxOperators = 5000
	maxElements  = 2048
	maxText      = 2 << 20
	// budget is in values handled, with 64 bytes of text counting as one.
	budget = 150_000
)

var (
	hugeNumber = regexp.MustCompile(`[eE][-+]?\d{4}|\d{300}`)
	// typeConstructor is a call in a variable's type, which HCL reads and does not evaluate.
	typeConstructor = regexp.MustCompile(`^(list|set|map|object|tuple|optional)$`)
)

func runaway(at hcl.Range, why string) error {
	f := finding.ImportRunaway.Newf("an expression is too large to evaluate: %s", why)
	f.File, f.Line = at.Filename, uint32(at.Start.Line)
	return finding.List{f}.Err()
}

// checkTokens refuses what would overflow the stack of HCL's parser, or keep its arithmetic busy.
func checkTokens(tokens hclsyntax.Tokens) error {
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenTemplateControl:
			depth, operators = depth+1, operators+1
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
			hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual:
			operators++
		case hclsyntax.TokenNumberLit:
			if hugeNumber.Match(token.Bytes) {
				return runaway(token.Range, "a number is out of range")
			}
		}
		if depth > maxNesting || operators > maxOperators {
			return runaway(token.Range, fmt.Sprintf("it nests over %d levels, or the file has over %d operators", maxNesting, maxOperators))
		}
	}
	return nil
}

// meter charges for every value that an expression makes. Once it has stopped, all values are unknown,
// which lets HCL unwind quickly by itself.
type meter struct {
	left int
	err  error
}

func newMeter() *meter { return &meter{left: budget} }

func (m *meter) stopped() bool { return m.err != nil }

func (m *meter) stop(at hcl.Range, why string) {
	if m.err == nil {
		m.err = runaway(at, why)
	}
}

func (m *meter) charge(at hcl.Range, v cty.Value, depth int) {
	if m.left--; m.left < 0 || depth > maxNesting {
		m.stop(at, "it makes too many values")
	}
	if m.err != nil || !v.IsKnown() || v.IsNull() {
		return
	}
	switch {
	case v.Type() == cty.String:
		if m.left -= len(v.AsString()) / 64; len(v.AsString()) > maxText {
			m.stop(at, "it makes too long a text")
		}
	case v.Type() == cty.Number:
		if n := v.AsBigFloat(); math.Abs(float64(n.MantExp(nil))) > 1024 {
			m.stop(at, "a number is out of range")
		}
	case v.CanIterateElements() && v.LengthInt() > maxElements:
		m.stop(at, fmt.Sprintf("it makes a list of over %d items", maxElements))
	case v.CanIterateElements():
		for _, element := range v.Elements() {
			m.charge(at, element, depth+1)
		}
	}
}

// metered is an expression whose value is charged for. The parentheses keep the original visible to HCL's walks.
type metered struct {
	*hclsyntax.ParenthesesExpr
	meter *meter
}

func (e metered) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if e.meter.stopped() {
		return cty.DynamicVal, nil
	}
	value, diags := e.Expression.Value(ctx)
	if e.meter.charge(e.Range(), value, 0); e.meter.stopped() {
		return cty.DynamicVal, nil
	}
	return value, diags
}

// attach meters every place where values multiply: loops, templates, calls, operators and conditionals.
func (m *meter) attach(root hclsyntax.Node) {
	var places []*hclsyntax.Expression
	all := func(list []hclsyntax.Expression) {
		for i := range list {
			places = append(places, &list[i])
		}
	}
	_ = hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		switch e := node.(type) {
		case *hclsyntax.ForExpr:
			places = append(places, &e.CollExpr, &e.KeyExpr, &e.ValExpr, &e.CondExpr)
		case *hclsyntax.ConditionalExpr:
			places = append(places, &e.TrueResult, &e.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			places = append(places, &e.LHS, &e.RHS)
		case *hclsyntax.SplatExpr:
			places = append(places, &e.Source)
		case *hclsyntax.TemplateExpr:
			if len(e.Parts) > 1 {
				all(e.Parts)
			}
		case *hclsyntax.FunctionCallExpr:
			if !typeConstructor.MatchString(e.Name) {
				all(e.Args)
			}
		}
		return nil
	})
	for _, place := range places {
		if *place != nil {
			*place = metered{&hclsyntax.ParenthesesExpr{Expression: *place, SrcRange: (*place).Range()}, m}
		}
	}
}
