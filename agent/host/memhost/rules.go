package memhost

import (
	"context"
	"strings"
)

// Rules returns the script that last defined an nftables table.
func (m *Machine) Rules(table string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rules[table]
}

// AllRules returns the scripts of all nftables tables, in no order.
func (m *Machine) AllRules() (scripts string) {
	m.locked(func() {
		for _, script := range m.rules {
			scripts += script
		}
	})
	return scripts
}

// RuleLoads counts the scripts that nftables has been given.
func (m *Machine) RuleLoads() (loads int) {
	m.locked(func() { loads = m.ruleLoads })
	return loads
}

// FlushRules deletes every nftables table.
func (m *Machine) FlushRules() { m.locked(func() { clear(m.rules) }) }

// LoadRules understands only which tables a script deletes and defines.
func (m network) LoadRules(_ context.Context, script string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loadRules(script)
	return nil
}

func (m *Machine) loadRules(script string) {
	m.ruleLoads++
	for line := range strings.Lines(script) {
		switch words := strings.Fields(line); {
		case len(words) != 4:
		case words[0] == "delete" && words[1] == "table":
			delete(m.rules, words[3])
		case words[0] == "table" && words[3] == "{":
			m.rules[words[2]] = script
		}
	}
}

func (m network) CountRules(table string) (int, error) {
	return strings.Count(m.Rules(table), "\n"), nil
}
