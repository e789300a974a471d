/**
 * Checks accounts that start at 0. A transfer moves an amount and, atomically, appends
 * "from to amount id" to a ledger. An `audit` returns the sum of all accounts.
 */
import { checkAppends } from './appends.ts';
import { type Call, createFindings, type Finding, filterCalls } from './history.ts';

export function checkTransfers(
  key: string,
  calls: readonly Call[],
  ledger: readonly string[],
  balances: readonly number[],
): Finding[] {
  const expectedBalances = balances.map(() => 0);
  for (const entry of ledger) {
    const [from, to, amount] = entry.split(' ').map(Number);
    expectedBalances[from] -= amount;
    expectedBalances[to] += amount;
  }
  const wrongCount = balances.filter((balance, account) => balance !== expectedBalances[account]).length;
  const badAudits = filterCalls(calls, 'audit', 'done').filter(({ result }) => result !== 0);
  return [
    ...checkAppends(key, filterCalls(calls, 'append'), ledger),
    ...createFindings('total', `The accounts of ${key} did not add up to 0`, badAudits),
    ...createFindings(
      'total',
      `The balances are ${balances.join(', ')}, but the ledger ${key} implies ${expectedBalances.join(', ')}`,
      [],
      wrongCount,
    ),
  ];
}
