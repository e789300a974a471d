/** The writes that a full sync would lose, determined from the terms of two logs. */
import { expect, test } from 'vitest';
import { appendTerm, findLostWrites, parseTerms } from '../../../node/log/terms.ts';

/** Each term is `generation.version.offset.verified`. */
function buildTerms(...terms: string[]) {
  return parseTerms(terms.map((term) => `0123abcd.${term}`).join()).reduce(appendTerm, []);
}

const replica = { terms: buildTerms('0.1.0.1', '0.2.50.1'), offset: 120, committedOffset: 100 };
const laterTerms = Array.from({ length: 12 }, (_, index) => `0.${10 + index}.${200 + index}.1`);

test.each([
  ['an uncommitted tail', ['0.2.50.1', '0.3.100.1'], undefined],
  ['an uncommitted tail, many terms ago', ['0.1.0.0', '0.2.50.1', '0.3.100.1', ...laterTerms], undefined],
  ['committed writes', ['0.2.50.1', '0.3.80.1'], [80, 100, false]],
  ['a tail that is missing on an unverified primary', ['0.2.50.1', '0.3.110.0'], [110, 120, false]],
  ['the same, many terms later', ['0.2.50.1', '0.3.110.0', ...laterTerms], [110, 120, false]],
  ['an entire term', ['0.1.0.1', '0.3.130.1'], [50, 100, false]],
  ['writes that a takeover discarded', ['0.2.50.1', '7.3.80.0'], [80, 120, true]],
])('%s', (_, primaryTerms, expected) => {
  const lost = findLostWrites(replica, buildTerms(...primaryTerms));

  expect(lost && [lost.startOffset, lost.endOffset, lost.isAccepted]).toEqual(expected);
});
