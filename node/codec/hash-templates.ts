/**
 * Redis's hash templates: the field names are stored once, and each hash stores only its values.
 *
 *   opcode 242:  template id, field count, field names
 *   type 30:     a listpack of the template id and the values
 *   type 32:     template id, values
 *   type 29, 31: as 30 and 32, for DUMP. The field names come first, and replace the id of type 32:
 *                0 and a listpack, or 1, a count and the names
 */

import { Buf } from '../protocol/bytes.ts';
import type { Int64 } from '../protocol/numbers.ts';
import { Listpack } from './elements.ts';
import { checkFormat } from './format.ts';
import { Field, type RdbReader, RdbString } from './reader.ts';
import { ELEMENTS_PER_STEP } from './value-codec.ts';
import type { Steps } from './writer.ts';

type AddField = (name: RdbString, value: RdbString) => void;

const enum NamesEncoding {
  Listpack = 0,
  Strings = 1,
}

/** Limits the JavaScript heap that the names of one template take. */
const MAX_TEMPLATE_FIELDS = 1 << 20;
const TOO_MANY_FIELDS = `a hash template has more than ${MAX_TEMPLATE_FIELDS} fields`;

const fieldName = new RdbString();

function appendName(names: Buf[], { buf, start, size }: RdbString): void {
  checkFormat(names.length < MAX_TEMPLATE_FIELDS, TOO_MANY_FIELDS);
  names.push(new Buf(Buffer.from(buf.bytes.subarray(start, start + size))));
}

function* readNameStrings(input: RdbReader): Steps<Buf[]> {
  const names: Buf[] = [];
  for (let remainingCount = yield* input.awaitLength(); remainingCount > 0; remainingCount--)
    appendName(names, yield* input.awaitString(input.name));
  return names;
}

function findTemplate(input: RdbReader, templateId: Int64): Buf[] {
  const names = input.hashTemplates.get(templateId);
  checkFormat(names !== undefined, `hash template ${templateId} is not defined`);
  return names;
}

/** Reads the record of opcode 242 into `input.hashTemplates`. */
export function* readTemplate(input: RdbReader): Steps {
  const templateId = yield* input.awaitUint64();
  checkFormat(!input.hashTemplates.has(templateId), `hash template ${templateId} is defined twice`);
  input.hashTemplates.set(templateId, yield* readNameStrings(input));
}

/** Reads the field names that start a value of type 29 or 31. */
export function* readInlineNames(input: RdbReader): Steps<Buf[]> {
  const encoding = yield* input.awaitLength();
  if (encoding === NamesEncoding.Strings) return yield* readNameStrings(input);
  checkFormat(
    encoding === NamesEncoding.Listpack,
    `the field names of a hash template have the unknown encoding ${encoding}`,
  );
  const names: Buf[] = [];
  const elements = new Listpack(yield* input.awaitString(input.packed));
  while (elements.hasNext()) appendName(names, elements.readNext(input.name));
  return names;
}

/** Without `inlineNames`, the template id in the listpack selects the names. */
export function* readListpackValues(input: RdbReader, addField: AddField, inlineNames?: Buf[]): Steps {
  const elements = new Listpack(yield* input.awaitString(input.packed));
  const templateId = elements.readInteger();
  for (const [index, name] of (inlineNames ?? findTemplate(input, templateId)).entries()) {
    addField(fieldName.set(name, 0, name.size), elements.readNext(input.value));
    if ((index + 1) % ELEMENTS_PER_STEP === 0) yield;
  }
  checkFormat(!elements.hasNext(), 'a hash has more values than its template has fields');
}

/** Without `inlineNames`, a template id precedes the values. */
export function* readStringValues(input: RdbReader, addField: AddField, inlineNames?: Buf[]): Steps {
  for (const name of inlineNames ?? findTemplate(input, yield* input.awaitUint64())) {
    while (!input.hasFields(Field.String)) yield;
    addField(fieldName.set(name, 0, name.size), input.readString(input.value));
  }
}
