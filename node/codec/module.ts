/** The RDB layout of a Redis module's value: a 64-bit id, tagged fields, and an end tag. */
import assert from 'node:assert';
import type { Int64 } from '../protocol/numbers.ts';
import type { Value } from '../structures/value.ts';
import { checkFormat, RdbType, UnsupportedError } from './format.ts';
import type { RdbReader } from './reader.ts';
import type { ReadValue, ValueCodec } from './value-codec.ts';
import type { RdbWriter, Steps } from './writer.ts';

export const enum ModuleTag {
  End,
  Signed,
  Unsigned,
  Float,
  Double,
  String,
}

/** A module id is a type name of nine base64url characters, followed by a 10-bit encoding version. */
const TYPE_NAME_LENGTH = 9;
const ENCODING_VERSION_MASK = 1023n;

export function getModuleTypeName(id: Int64): string {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt(id));
  return bytes.toString('base64url').slice(0, TYPE_NAME_LENGTH);
}

export function createUnsupportedModuleError(id: bigint): UnsupportedError {
  return new UnsupportedError(`the module type ${getModuleTypeName(id)} in its encoding ${id & ENCODING_VERSION_MASK}`);
}

export interface ModuleSpec<Settings> {
  /** Nine characters of base64url. */
  readonly typeName: string;
  readonly encodingVersion: number;
  /** The module that another server needs to load the type, such as RedisBloom. */
  readonly moduleName: string;
  /** The type's name in messages, in the plural. */
  readonly featureName: string;
  /** Both handle only the tagged fields, without the id and the end tag. */
  write(out: RdbWriter, value: Value): Steps;
  readonly read: ReadValue<Settings>;
}

export function createModuleCodec<Settings>(spec: ModuleSpec<Settings>): ValueCodec<Settings> {
  const id = Buffer.from(`${spec.typeName}AA`, 'base64url').readBigUInt64BE() | BigInt(spec.encodingVersion);
  assert(getModuleTypeName(id) === spec.typeName, `${spec.typeName} is not a valid module type name`);
  const feature = { name: spec.featureName, requiredServer: spec.moduleName, isSupportedBy: () => false };
  return {
    getRdbType: () => RdbType.Module,
    *write(out, value) {
      out.writeLength(id);
      yield* spec.write(out, value);
      out.writeLength(ModuleTag.End);
    },
    module: {
      id,
      *read(input, value, settings) {
        yield* spec.read(input, value, settings);
        yield* expectModuleTag(input, ModuleTag.End);
      },
    },
    getRequiredFeature: () => feature,
  };
}

export function writeUnsignedFields(out: RdbWriter, ...values: number[]): void {
  for (const value of values) {
    out.writeLength(ModuleTag.Unsigned);
    out.writeLength(value);
  }
}

export function writeDoubleField(out: RdbWriter, value: number): void {
  out.writeLength(ModuleTag.Double);
  out.writeDouble(value);
}

export function* expectModuleTag(input: RdbReader, expectedTag: ModuleTag): Steps {
  const tag = yield* input.awaitLength();
  checkFormat(tag === expectedTag, `a field of a module value has the tag ${tag}, expected ${expectedTag}`);
}

export function* readUnsignedField(input: RdbReader): Steps<number> {
  yield* expectModuleTag(input, ModuleTag.Unsigned);
  return yield* input.awaitLength();
}

export function* readDoubleField(input: RdbReader): Steps<number> {
  yield* expectModuleTag(input, ModuleTag.Double);
  while (!input.hasFields(8)) yield;
  return input.readDouble();
}

export function* skipModuleFields(input: RdbReader): Steps {
  for (let tag = yield* input.awaitLength(); tag !== ModuleTag.End; tag = yield* input.awaitLength()) {
    checkFormat(tag <= ModuleTag.String, 'a field of a module has an unknown tag');
    if (tag === ModuleTag.String) yield* input.awaitString(input.value);
    else if (tag <= ModuleTag.Unsigned) yield* input.awaitLength();
    else {
      const sizeBytes = tag === ModuleTag.Float ? 4 : 8;
      while (!input.hasFields(sizeBytes)) yield;
      input.skip(sizeBytes);
    }
  }
}
