/** Builds RDB bytes as byte strings, with a checksum that is independent of the codec. */

export const fromHex = (digits: string) => Buffer.from(digits.replaceAll(' ', ''), 'hex').toString('latin1');

export function encodeLittleEndian(value: number | bigint, sizeBytes: number): string {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt.asUintN(64, BigInt(value)));
  return bytes.toString('latin1', 0, sizeBytes);
}

function computeChecksum(bytes: string): string {
  let crc = 0n;
  for (const byte of Buffer.from(bytes, 'latin1')) {
    crc ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? 0x95ac9329ac4bc9b5n : 0n);
  }
  return encodeLittleEndian(crc, 8);
}

/** Prefixes `text` with its length. */
export function encodeString(text: string): string {
  const { length } = text;
  if (length >= 2 ** 14) return `\x80${[...encodeLittleEndian(length, 4)].reverse().join('')}${text}`;
  return (length < 64 ? String.fromCharCode(length) : String.fromCharCode(0x40 | (length >> 8), length & 255)) + text;
}

export function encodePayload(type: number, value: string, version = 11): string {
  const body = String.fromCharCode(type) + value + encodeLittleEndian(version, 2);
  return body + computeChecksum(body);
}

export function encodeFile(records: string, header = 'REDIS0011'): Buffer {
  const body = `${header}${records}\xff`;
  return Buffer.from(body + computeChecksum(body), 'latin1');
}

/**
 * Encodes a length-prefixed listpack of short strings and 64-bit integers. Integers from 0 to 127 use the short
 * encoding.
 */
export function encodeTestListpack(...elements: (string | number)[]): string {
  const encode = (element: string | number) => {
    if (typeof element === 'string') return String.fromCharCode(0x80 | element.length) + element;
    return element >= 0 && element < 128 ? String.fromCharCode(element) : `\xf4${encodeLittleEndian(element, 8)}`;
  };
  const body = elements.map(encode).reduce((all, one) => all + one + String.fromCharCode(one.length), '');
  return encodeString(`${encodeLittleEndian(body.length + 7, 4)}${encodeLittleEndian(elements.length, 2)}${body}\xff`);
}

/** Encodes a length-prefixed ziplist of entries that are each a tag and its data. */
export function encodeZiplist(...entries: string[]): string {
  let body = '';
  let previousBytes = 0;
  for (const entry of entries) {
    const encodedEntry =
      (previousBytes < 254 ? encodeLittleEndian(previousBytes, 1) : `\xfe${encodeLittleEndian(previousBytes, 4)}`) +
      entry;
    body += encodedEntry;
    previousBytes = encodedEntry.length;
  }
  const lastEntryOffset = 10 + body.length - previousBytes;
  return encodeString(
    `${encodeLittleEndian(body.length + 11, 4)}${encodeLittleEndian(lastEntryOffset, 4)}${encodeLittleEndian(entries.length, 2)}${body}\xff`,
  );
}

export const encodeStreamId = (ms: number, seq: number) =>
  fromHex([ms, seq].map((n) => n.toString(16).padStart(16, '0')).join(''));

const LONG = 'L'.repeat(300);
const EXPIRES_AT_MS = 4_102_444_800_000;
const EXPIRY_BYTES = encodeLittleEndian(EXPIRES_AT_MS, 8);
const EXPIRING_FIELDS = [
  ['a', '1', EXPIRES_AT_MS],
  ['b', '2', -1],
];
const ZIP_INTEGERS = ['f1', 'fd', 'fe 80', 'c0 0080', 'f0 000080', 'd0 00000080', 'e0 0000000000000080'].map(fromHex);

/** One block with the entry 5-1 {f: v}, the length and the last id. */
export const STREAM_START = `\x01${encodeString(encodeStreamId(5, 1))}${encodeTestListpack(1, 0, 1, 'f', 0, 2, 0, 0, 'v', 4)}\x01\x05\x01`;
export const STREAM_COUNTERS = '\x05\x01\x00\x00\x01';
export const PENDING = `\x01${encodeStreamId(5, 1)}${encodeLittleEndian(1000, 8)}\x02`;
const STREAM_INFO = [1, '5-1', '0-0', 1, [['5-1', ['f', 'v']]]];

function describeStreamWithGroup(entriesRead: number, consumer: string, seenAtMs: number, activeAtMs = seenAtMs) {
  const consumers = [[consumer, seenAtMs, activeAtMs, [['5-1', 1000, 2]]]];
  return [STREAM_INFO, [[['g', '5-1', entriesRead, [['5-1', consumer, 1000, 2]]], consumers]]];
}

const OLD_CONSUMER = `\x01${encodeString('c')}${encodeLittleEndian(2000, 8)}\x01${encodeStreamId(5, 1)}`;
const PRODUCERS = `\x0a\x0a\x01${encodeString('producer')}\x01${encodeString('token')}\x05\x01\x01\x00`;

const PLAIN_FIELDS = [
  ['a', '1', -1],
  ['b', 'two', -1],
];

/** Type 33: a string of `sizeBytes`, from one 32-bit Roaring bitmap. */
export const encodeRoaring = (sizeBytes: number, bitmap: string) =>
  String.fromCharCode(sizeBytes) + encodeString(encodeLittleEndian(1, 8) + encodeLittleEndian(0, 4) + fromHex(bitmap));

/** The RDB encodings that Slotkeep reads and never writes: name, payload, and the value as `readValue` returns it. */
export const FOREIGN_ENCODINGS: [string, string, unknown][] = [
  ['a plain list', encodePayload(1, `\x02${encodeString('a')}\xc0\x05`, 6), ['a', '5']],
  [
    'a ziplist with every kind of entry',
    encodePayload(
      10,
      encodeZiplist(encodeString('a'), encodeString(LONG), ...ZIP_INTEGERS, `${fromHex('80 00000002')}hi`),
      6,
    ),
    ['a', LONG, '0', '12', '-128', '-32768', '-8388608', '-2147483648', '-9223372036854775808', 'hi'],
  ],
  [
    'a list of ziplists',
    encodePayload(14, `\x03${encodeZiplist(encodeString('a'))}${encodeZiplist()}${encodeZiplist('\xf3')}`, 9),
    ['a', '2'],
  ],
  [
    'a list with a plain node',
    encodePayload(18, `\x02\x01${encodeString('plain')}\x02${encodeTestListpack('12', 500)}`),
    ['plain', '12', '500'],
  ],
  ['a listpack set in long encodings', encodePayload(20, encodeTestListpack('12', 500)), ['12', '500']],
  [
    'a zipmap',
    encodePayload(9, encodeString(`\x02\x01a\x02\x03hi---\x01b\xfe${encodeLittleEndian(300, 4)}\x00${LONG}\xff`), 3),
    [
      ['a', 'hi', -1],
      ['b', LONG, -1],
    ],
  ],
  ['a ziplist hash', encodePayload(13, encodeZiplist(encodeString('a'), '\xf2'), 9), [['a', '1', -1]]],
  [
    'a ziplist sorted set',
    encodePayload(12, encodeZiplist(encodeString('a'), '\xf2', encodeString('b'), encodeString('2.5')), 9),
    [
      ['a', 1],
      ['b', 2.5],
    ],
  ],
  [
    'scores as text',
    encodePayload(
      3,
      `\x03${encodeString('a')}\xfe${encodeString('b')}${encodeString('0.25')}${encodeString('c')}\xff`,
      7,
    ),
    [
      ['c', Number.NEGATIVE_INFINITY],
      ['b', 0.25],
      ['a', Number.POSITIVE_INFINITY],
    ],
  ],
  [
    "Redis's type 22",
    encodePayload(22, `\x02\x81${[...EXPIRY_BYTES].reverse().join('')}\x01a\x011\x00\x01b\x012`, 12),
    EXPIRING_FIELDS,
  ],
  ["Redis's type 23", encodePayload(23, encodeTestListpack('a', 1, EXPIRES_AT_MS, 'b', 2, 0), 12), EXPIRING_FIELDS],
  ["Redis's type 24", encodePayload(24, `${EXPIRY_BYTES}\x02\x01\x01a\x011\x00\x01b\x012`, 12), EXPIRING_FIELDS],
  [
    "Redis's type 25",
    encodePayload(25, EXPIRY_BYTES + encodeTestListpack('a', 1, EXPIRES_AT_MS, 'b', 2, 0), 12),
    EXPIRING_FIELDS,
  ],
  [
    "Redis 5's stream",
    encodePayload(15, `${STREAM_START}\x01${encodeString('g')}\x05\x01${PENDING}${OLD_CONSUMER}`, 9),
    describeStreamWithGroup(1, 'c', 2000),
  ],
  [
    "Redis 7.0's stream",
    encodePayload(
      19,
      `${STREAM_START}${STREAM_COUNTERS}\x01${encodeString('g')}\x05\x01\x01${PENDING}${OLD_CONSUMER}`,
      10,
    ),
    describeStreamWithGroup(1, 'c', 2000),
  ],
  [
    'a stream with producers',
    encodePayload(26, `${STREAM_START}${STREAM_COUNTERS}\x00${PRODUCERS}`, 13),
    [STREAM_INFO, []],
  ],
  [
    'a stream with an entry that XNACK released',
    encodePayload(
      27,
      `${STREAM_START}${STREAM_COUNTERS}\x01${encodeString('g')}\x05\x01\x01${PENDING}\x00\x01${encodeStreamId(5, 1)}${PRODUCERS}`,
      14,
    ),
    describeStreamWithGroup(1, '', 0),
  ],
  [
    'a stream whose stored length is too high',
    encodePayload(15, `${STREAM_START.slice(0, -3)}\x07\x05\x01\x00`, 9),
    [STREAM_INFO, []],
  ],
  [
    'a template hash in listpacks',
    encodePayload(29, `\x00${encodeTestListpack('a', 'b')}${encodeTestListpack(9, 1, 'two')}`, 15),
    PLAIN_FIELDS,
  ],
  [
    'a template hash in strings',
    encodePayload(31, `\x01\x02\x01a\x01b\xc0\x01${encodeString('two')}`, 15),
    PLAIN_FIELDS,
  ],
  [
    'a set of type 34 without expiry times',
    encodePayload(34, encodeLittleEndian(0, 8) + encodeTestListpack('a', 0, 7, 0), 17),
    ['7', 'a'],
  ],
  ['a set of type 35 without expiry times', encodePayload(35, `${encodeLittleEndian(0, 8)}\x01\x00\x01a`, 17), ['a']],
  ['an empty compressed bitmap', encodePayload(33, `\x02${encodeString(encodeLittleEndian(0, 8))}`, 17), '\x00\x00'],
  [
    'a compressed bitmap of positions',
    encodePayload(33, encodeRoaring(3, '3a300000 01000000 0000 0100 10000000 0100 0f00'), 17),
    fromHex('40 01 00'),
  ],
  [
    'a compressed bitmap of runs',
    encodePayload(33, encodeRoaring(4, '3b300000 01 0000 1500 0100 0500 1500'), 17),
    fromHex('07 ff ff e0'),
  ],
  ['a string of a later version', encodePayload(0, encodeString('v'), 42), 'v'],
];
