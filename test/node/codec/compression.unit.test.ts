/** RDB files that Valkey has compressed as one stream. */
import { constants, zstdCompressSync } from 'node:zlib';
import { beforeEach, describe, expect, test } from 'vitest';
import { XxHash32 } from '../../../node/codec/compression/xxhash32.ts';
import { LiveDatabases } from '../../../node/persistence/rdb/destinations.ts';
import { RdbLoader } from '../../../node/persistence/rdb/loader.ts';
import { openNode } from '../../support/in-process-node.ts';
import { suiteScope } from '../../support/scope.ts';
import { encodeLittleEndian, encodeString, fromHex } from './bytes.ts';

const node = await openNode([], { scope: suiteScope() });
beforeEach(() => node.removeAllKeys());

const toBuffer = (bytes: string) => Buffer.from(bytes, 'latin1');
const hashBytes = (bytes: string) => new XxHash32().update(toBuffer(bytes)).digest();

const VALUE = 'ab'.repeat(100_000);
const HEAD = `VALKEY081\x00\x01k${encodeString(VALUE).slice(0, 7)}`;
/** A compressed file has zeros for its CRC-64. */
const TAIL = `\xff${encodeLittleEndian(0, 8)}`;
const CONTENT = HEAD + VALUE.slice(2) + TAIL;

function encodeLz4Block(bytes: string, isCompressed = true): string {
  return (
    encodeLittleEndian(bytes.length + (isCompressed ? 0 : 2 ** 31), 4) + bytes + encodeLittleEndian(hashBytes(bytes), 4)
  );
}

/** A block that repeats the two bytes before it, for `sizeBytes` bytes. */
function encodeLz4Repeat(sizeBytes: number): string {
  const extension = sizeBytes - 19;
  const length = '\xff'.repeat(Math.floor(extension / 255)) + String.fromCharCode(extension % 255);
  return encodeLz4Block(`\x0f\x02\x00${length}\x00`);
}

/** Linked blocks of 64 KiB, with block and content checksums. */
function encodeLz4File(blocks: string[]): string {
  const header = `${fromHex('04224d18 5440')}${String.fromCharCode((hashBytes(fromHex('5440')) >> 8) & 255)}`;
  return `VCS\x01\x01\x00\x01${header}${blocks.join('')}${encodeLittleEndian(0, 4)}${encodeLittleEndian(hashBytes(CONTENT), 4)}`;
}

function encodeZstdFile(content: string): string {
  const frame = zstdCompressSync(toBuffer(content), { params: { [constants.ZSTD_c_checksumFlag]: 1 } });
  return `VCS\x01\x02\x00\x01${frame.toString('latin1')}`;
}

async function loadInChunks(bytes: string, chunkBytes: number): Promise<RdbLoader> {
  const loader = new RdbLoader(node.keyspace, new LiveDatabases(node.keyspace));
  for (let offset = 0; offset < bytes.length && !loader.isDone; offset += chunkBytes) {
    await loader.write(toBuffer(bytes.slice(offset, offset + chunkBytes)));
  }
  loader.end();
  return loader;
}

test('XXH32 has its published values, however the input is split', () => {
  const text = 'Nobody inspects the spammish repetition';
  expect(['', 'abc', text].map(hashBytes)).toEqual([0x02cc5d05, 0x32d153ff, 0xe2293b2f]);
  expect(
    new XxHash32()
      .update(toBuffer(text.slice(0, 5)))
      .update(toBuffer(text.slice(5)))
      .digest(),
  ).toBe(0xe2293b2f);
});

describe.each([
  [
    'LZ4',
    encodeLz4File([
      encodeLz4Block(HEAD, false),
      ...[50_000, 50_000, 50_000, 49_998].map(encodeLz4Repeat),
      encodeLz4Block(`\x90${TAIL}`),
    ]),
  ],
  ['Zstandard', encodeZstdFile(CONTENT)],
])('a file in %s', (_codec, bytes) => {
  test.each([1, 10_000])('loads from chunks of %i bytes', async (chunkBytes) => {
    expect((await loadInChunks(bytes, chunkBytes)).offset).toBe(bytes.length);
    expect(node.call('GET', 'k')).toBe(VALUE);
  });

  test('ends at its frame, so that the commands of an AOF can follow', async () => {
    expect((await loadInChunks(`${bytes}*1\r\n`, 10_000)).rest.toString()).toBe('*1\r\n');
  });

  test('adds no key if its checksum is wrong, or if it is truncated', async () => {
    await expect(loadInChunks(`${bytes.slice(0, -4)}1234`, 100)).rejects.toThrow(/checksum/i);
    await expect(loadInChunks(bytes.slice(0, -1), 100)).rejects.toThrow('unexpected end of file');
    expect(node.call('DBSIZE')).toBe(0);
  });
});

test.each([
  ['does not support the compression header 0x56435301090001', 'VCS\x01\x09\x00\x01'],
  ['an LZ4 block is corrupt', encodeLz4File([encodeLz4Repeat(100)])],
  ['an LZ4 block is corrupt', encodeLz4File([encodeLz4Block(HEAD, false), encodeLz4Repeat(200_000)])],
  ['the compressed frame has data after the end of the RDB file', encodeZstdFile(`${CONTENT}x`)],
  ['unexpected end of file', encodeZstdFile(HEAD)],
])('a compressed file fails with: %s', async (message, bytes) => {
  await expect(loadInChunks(bytes, 10_000)).rejects.toThrow(message);
});
