/** Lines `#SLOTKEEP:<version> <fields> crc=<CRC-32 of the line up to here>`, which other servers skip as comments. */
import { crc32 } from 'node:zlib';

export const LINE_PREFIX = '#SLOTKEEP:';
export const FORMAT_VERSION = 2;
export const CHECKSUM_DIGITS = 8;

export interface CheckedLine {
  readonly version: number;
  readonly fields: string;
  readonly checksum: number;
}

const CHECKED_LINE = new RegExp(`^(${LINE_PREFIX}(\\d+) (.*) crc=)([0-9a-f]{${CHECKSUM_DIGITS}})$`);

export function formatChecksum(checksum: number): string {
  return checksum.toString(16).padStart(CHECKSUM_DIGITS, '0');
}

/** The result has no line terminator. */
export function formatCheckedLine(fields: string): string {
  const text = `${LINE_PREFIX}${FORMAT_VERSION} ${fields} crc=`;
  return text + formatChecksum(crc32(text));
}

/** Returns undefined unless `line` has this format and its checksum matches. */
export function parseCheckedLine(line: string): CheckedLine | undefined {
  const [, text, version, fields, digits] = CHECKED_LINE.exec(line) ?? [];
  const checksum = Number.parseInt(digits, 16);
  return text !== undefined && crc32(text) === checksum ? { version: Number(version), fields, checksum } : undefined;
}

export function describeUnsupportedVersion(version: number): string {
  return `it has AOF format version ${version}, from a later Slotkeep; this release reads up to ${FORMAT_VERSION}`;
}
