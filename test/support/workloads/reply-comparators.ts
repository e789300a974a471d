/** Comparators for raw replies that may differ and still both be correct. */
import { ReplyParser } from '../../../node/protocol/reply-parser.ts';

export type ReplyComparator = (actual: string, expected: string, command: string[]) => boolean;

/** Splits an aggregate into its first line and its elements. Any other reply is only a header. */
export function splitReply(raw: string): { header: string; elements: string[] } {
  if (!'*%~'.includes(raw[0])) return { header: raw, elements: [] };
  const header = raw.slice(0, raw.indexOf('\n') + 1);
  const body = raw.slice(header.length);
  const parser = new ReplyParser();
  parser.feed(Buffer.from(body, 'latin1'));
  const elements: string[] = [];
  for (let offset = 0; parser.parseNext() !== undefined; offset = parser.consumedBytes) {
    elements.push(body.slice(offset, parser.consumedBytes));
  }
  return { header, elements };
}

/** Returns a comparator under which replies match if `normalize` returns the same for both. */
export function compareNormalized(normalize: (raw: string, command: string[]) => string): ReplyComparator {
  return (actual, expected, command) => normalize(actual, command) === normalize(expected, command);
}

/** Sorts the elements of an aggregate, in groups of `groupSize`. */
export function sortReply(raw: string, groupSize = 1): string {
  const { header, elements } = splitReply(raw);
  const groups = Array.from({ length: Math.ceil(elements.length / groupSize) }, (_, i) =>
    elements.slice(i * groupSize, (i + 1) * groupSize).join(''),
  );
  return header + groups.sort().join('');
}

export const isEqualUnordered = compareNormalized((raw) => sortReply(raw));
export const isEqualUnorderedPairs = compareNormalized((raw) => sortReply(raw, 2));

function getReplyShape(raw: string): string {
  const { header, elements } = splitReply(raw);
  if (/^(\$\d|,)/.test(header)) return header[0];
  return header + elements.map(getReplyShape).join('');
}

/** For random samples: the same nesting, lengths, integers and errors, with any strings and doubles. */
export const hasSameShape = compareNormalized(getReplyShape);

/** For a scan whose COUNT is large enough to complete it in one call. NOVALUES and NOSCORES make groups of one. */
export function compareCompleteScan(groupSize: number): ReplyComparator {
  return compareNormalized((raw, command) => {
    const { header, elements } = splitReply(raw);
    const size = command.some((arg) => /^no(values|scores)$/i.test(arg)) ? 1 : groupSize;
    return header + elements.map((element) => sortReply(element, size)).join('');
  });
}

/** For times: positive integers, at any depth, may differ by `tolerance`. */
function compareWithTolerance(tolerance: number): ReplyComparator {
  const isMatch = (actual: string, expected: string): boolean => {
    if (/^:[1-9]/.test(actual) && /^:[1-9]/.test(expected)) {
      return Math.abs(Number(BigInt(actual.slice(1)) - BigInt(expected.slice(1)))) <= tolerance;
    }
    const [left, right] = [splitReply(actual), splitReply(expected)];
    return left.header === right.header && left.elements.every((element, i) => isMatch(element, right.elements[i]));
  };
  return isMatch;
}

export const isCloseInSeconds = compareWithTolerance(60);
export const isCloseInMs = compareWithTolerance(60_000);
