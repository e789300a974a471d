/** The data types that one node supports, with that node's settings for each. */
import assert from 'node:assert';
import { createUnsupportedTypeError, EmptyCollectionError, isTypeInDialect, RdbType } from '../codec/format.ts';
import { createUnsupportedModuleError } from '../codec/module.ts';
import type { RdbReader } from '../codec/reader.ts';
import type { ReadValue } from '../codec/value-codec.ts';
import type { Steps } from '../codec/writer.ts';
import type { Value } from '../structures/value.ts';
import { type DataType, ENCODING_ID_COUNT, STRING_TYPE_ID } from './data-type.ts';

/** Reads the values of one RDB type byte or module id. */
export interface ValueReader {
  readonly type: DataType;
  /** Fills an empty `value` of `type`. If it throws or is abandoned, the caller must still release `value`. */
  read(input: RdbReader, value: Value): Steps;
}

export class TypeRegistry {
  private readonly typesByName = new Map<string, DataType>();
  private readonly settingsByTypeId = Array.from<unknown>({ length: ENCODING_ID_COUNT });
  /** Type bytes are numbers, and module ids are bigints. */
  private readonly readers = new Map<number | bigint, ValueReader>();

  register<Settings>(type: DataType<Settings>, settings: Settings): void {
    assert(this.findByName(type.name) === undefined, `the type name ${type.name} is registered twice`);
    this.typesByName.set(type.name.toLowerCase(), type);
    this.settingsByTypeId[type.id] = settings;
    const { readers = {}, module } = type.rdb;
    for (const [rdbType, read] of Object.entries(readers)) this.addReader(Number(rdbType), type, read);
    if (module !== undefined) this.addReader(module.id, type, module.read);
  }

  getSettings<Settings>(type: DataType<Settings>): Settings {
    return this.settingsByTypeId[type.id] as Settings;
  }

  /** `name` is case-insensitive. */
  findByName(name: string): DataType | undefined {
    return this.typesByName.get(name.toLowerCase());
  }

  /**
   * Returns the reader for a value of `rdbType`, or throws an UnsupportedError. For RdbType.Module it consumes the
   * module id, which must be in `input`.
   */
  selectReader(input: RdbReader, rdbType: number): ValueReader {
    const moduleId = rdbType === RdbType.Module ? BigInt(input.readUint64()) : undefined;
    const reader = isTypeInDialect(rdbType, input.version) ? this.readers.get(moduleId ?? rdbType) : undefined;
    if (reader !== undefined) return reader;
    throw moduleId === undefined
      ? createUnsupportedTypeError(rdbType, input.version)
      : createUnsupportedModuleError(moduleId);
  }

  private addReader<Settings>(key: number | bigint, type: DataType<Settings>, readValue: ReadValue<Settings>): void {
    const settings = this.getSettings(type);
    assert(!this.readers.has(key), `${type.name} and ${this.readers.get(key)?.type.name} both read RDB type ${key}`);
    this.readers.set(key, {
      type,
      *read(input, value) {
        yield* readValue(input, value, settings);
        if (value.size === 0 && type.id !== STRING_TYPE_ID) throw new EmptyCollectionError();
      },
    });
  }
}
