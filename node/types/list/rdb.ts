/** Lists in RDB: a count of nodes, each a listpack or one plain element. Older files have ziplists, or just elements. */

import { findAmbiguousElement } from '../../codec/backlen.ts';
import { type ElementIterator, Listpack, writeListpack, Ziplist } from '../../codec/elements.ts';
import { checkFormat, RdbType } from '../../codec/format.ts';
import { countCanonicalElements } from '../../codec/listpack-copy.ts';
import { Field, type RdbReader, type RdbString } from '../../codec/reader.ts';
import { ELEMENTS_PER_STEP, type ValueCodec } from '../../codec/value-codec.ts';
import { type RdbWriter, STEP_BYTES, type Steps } from '../../codec/writer.ts';
import { ElementReader, ElementWriter, getNextOffset } from '../../structures/listpack.ts';
import type { Value } from '../../structures/value.ts';
import { ListCursor } from './cursor.ts';
import { ListEnd, type ListLimits } from './layout.ts';
import { appendEncodedElements, pushToList } from './list.ts';

const enum NodeContainer {
  Plain = 1,
  Packed = 2,
}

interface NodeRange {
  readonly type: NodeContainer;
  readonly start: number;
  readonly end: number;
}

const element = new ElementWriter();

export const listCodec: ValueCodec<ListLimits> = {
  getRdbType: () => RdbType.ListOfListpacks,
  write,
  readers: {
    [RdbType.List]: readElements,
    [RdbType.ListZiplist]: readZiplist,
    [RdbType.ListOfZiplists]: readZiplists,
    [RdbType.ListOfListpacks]: readNodes,
  },
};

function* write(out: RdbWriter, list: Value): Steps {
  out.writeLength(yield* countNodes(list));
  const cursor = new ListCursor(list, 0);
  do {
    if (isPortableBlock(cursor)) {
      out.writeLength(NodeContainer.Packed);
      yield* writeListpack(out, cursor.buf, cursor.start, cursor.end, cursor.count);
    } else yield* writeSplitBlock(out, cursor);
    yield;
  } while (cursor.moveToNextBlock());
}

function* countNodes(list: Value): Steps<number> {
  const cursor = new ListCursor(list, 0);
  let nodeCount = 0;
  do {
    nodeCount += isPortableBlock(cursor) ? 1 : splitBlock(cursor).length;
    if ((cursor.block + 1) % ELEMENTS_PER_STEP === 0) yield;
  } while (cursor.moveToNextBlock());
  return nodeCount;
}

function isPortableBlock({ buf, start, end }: ListCursor): boolean {
  return findAmbiguousElement(buf, start, end) === end;
}

/** Splits a block into a plain node for each element with an ambiguous backlen, and packed nodes for the rest. */
function splitBlock({ buf, start, end }: ListCursor): NodeRange[] {
  const nodes: NodeRange[] = [];
  for (let offset = start; offset < end; offset = nodes[nodes.length - 1].end) {
    const ambiguousOffset = findAmbiguousElement(buf, offset, end);
    if (ambiguousOffset > offset) nodes.push({ type: NodeContainer.Packed, start: offset, end: ambiguousOffset });
    else nodes.push({ type: NodeContainer.Plain, start: offset, end: getNextOffset(buf, offset) });
  }
  return nodes;
}

function* writeSplitBlock(out: RdbWriter, cursor: ListCursor): Steps {
  const { buf } = cursor;
  const reader = new ElementReader();
  for (const { type, start, end } of splitBlock(cursor)) {
    out.writeLength(type);
    if (type === NodeContainer.Packed) yield* writeListpack(out, buf, start, end, Number.POSITIVE_INFINITY);
    else {
      reader.read(buf, start);
      yield* out.writeLongString(buf, reader.start, reader.size);
    }
  }
}

function pushElement(list: Value, limits: ListLimits, { buf, start, size }: RdbString): void {
  pushToList(list, limits, ListEnd.Tail, element.setText(buf, start, size));
}

function* pushAll(input: RdbReader, list: Value, limits: ListLimits, elements: ElementIterator): Steps {
  for (let i = 1; elements.hasNext(); i++) {
    pushElement(list, limits, elements.readNext(input.value));
    if (i % ELEMENTS_PER_STEP === 0) yield;
  }
}

function* readElements(input: RdbReader, list: Value, limits: ListLimits): Steps {
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
    while (!input.hasFields(Field.String)) yield;
    pushElement(list, limits, input.readString(input.value));
  }
}

function* readZiplist(input: RdbReader, list: Value, limits: ListLimits): Steps {
  yield* pushAll(input, list, limits, new Ziplist(yield* input.awaitString(input.packed)));
}

function* readZiplists(input: RdbReader, list: Value, limits: ListLimits): Steps {
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--)
    yield* readZiplist(input, list, limits);
}

function* readNodes(input: RdbReader, list: Value, limits: ListLimits): Steps {
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--) {
    while (!input.hasFields(Field.Length, Field.String)) yield;
    const containerType = input.readLength();
    checkFormat(
      containerType === NodeContainer.Plain || containerType === NodeContainer.Packed,
      'a list node has an unknown container type',
    );
    const bytes = input.readString(input.packed);
    if (containerType === NodeContainer.Plain) pushElement(list, limits, bytes);
    else {
      const listpack = new Listpack(bytes);
      const count = countCanonicalElements(listpack, STEP_BYTES);
      const isCopied =
        count > 0 &&
        appendEncodedElements(list, limits, listpack.buf, listpack.offset, listpack.end - listpack.offset, count);
      if (!isCopied) yield* pushAll(input, list, limits, listpack);
    }
    // A few compressed bytes may have expanded to thousands of elements.
    if (remainingCount > 1) yield;
  }
}
