/** The constants of the RDB format, and the differences between the dialects of Redis and Valkey. */

export const enum RdbType {
  String = 0,
  List = 1,
  Set = 2,
  SortedSetText = 3,
  Hash = 4,
  SortedSet = 5,
  Module = 7,
  HashZipmap = 9,
  ListZiplist = 10,
  SetIntset = 11,
  SortedSetZiplist = 12,
  HashZiplist = 13,
  ListOfZiplists = 14,
  Stream = 15,
  HashListpack = 16,
  SortedSetListpack = 17,
  ListOfListpacks = 18,
  StreamListpacks2 = 19,
  SetListpack = 20,
  StreamListpacks3 = 21,
  /** The only type byte with a different layout in each dialect. Higher type bytes exist only in Redis. */
  HashWithExpiry = 22,
  HashListpackWithExpiry = 23,
  HashWithRelativeExpiry = 24,
  HashListpackWithRelativeExpiry = 25,
  StreamIdempotent = 26,
  StreamNacked = 27,
  HashTemplateListpack = 29,
  HashTemplateListpackReference = 30,
  HashTemplateArray = 31,
  HashTemplateArrayReference = 32,
  RoaringBitmap = 33,
  SetListpackWithExpiry = 34,
  SetWithExpiry = 35,
}

export const enum Opcode {
  /** Redis only: the next key is exempt from eviction. The lowest opcode; a smaller byte is a type. */
  NoEvict = 241,
  /** A hash template in Redis, a replicated command in Valkey. */
  TemplateOrCommand = 242,
  /** Module metadata of the next key in Redis, an unfinished slot import in Valkey. */
  Extension = 243,
  SlotSizes = 244,
  Library = 245,
  PreviewLibrary = 246,
  ModuleAux = 247,
  IdleSeconds = 248,
  Frequency = 249,
  Aux = 250,
  DatabaseSizes = 251,
  ExpireTimeMs = 252,
  ExpireTimeSeconds = 253,
  Database = 254,
  End = 255,
}

/** The first byte of a length, or of a string, which starts with one. */
export const enum Prefix {
  Length14 = 0x40,
  Length32 = 0x80,
  Length64 = 0x81,
  Int8 = 0xc0,
  Int16 = 0xc1,
  Int32 = 0xc2,
  Lzf = 0xc3,
}

export const enum Version {
  FirstWithChecksum = 5,
  /** The newest version that both Redis and Valkey load. */
  Common = 11,
  /** The first version of Valkey's dialect, and the one that we write. All higher versions are Valkey's too. */
  Valkey = 80,
}

export const HEADER_BYTES = 9;
/** The highest type byte of `Version.Common`. */
const MAX_COMMON_TYPE = RdbType.StreamListpacks3;

export function isValkeyDialect(version: number): boolean {
  return version >= Version.Valkey;
}

/** True for the versions that Redis introduced after Valkey forked from it. */
export function isRedisDialect(version: number): boolean {
  return version > Version.Common && version < Version.Valkey;
}

/** The version only selects the dialect: a type byte keeps its layout in all later versions of that dialect. */
export function isTypeInDialect(rdbType: number, version: number): boolean {
  return isRedisDialect(version) || rdbType <= (isValkeyDialect(version) ? RdbType.HashWithExpiry : MAX_COMMON_TYPE);
}

/** Returns the version that a DUMP payload of `rdbType` must declare. */
export function getMinVersion(rdbType: RdbType): Version {
  return rdbType > MAX_COMMON_TYPE ? Version.Valkey : Version.Common;
}

export function formatHeader(version: number): string {
  const name = isValkeyDialect(version) ? 'VALKEY' : 'REDIS';
  return name + String(version).padStart(HEADER_BYTES - name.length, '0');
}

/** The input is corrupt or unsupported. */
export class FormatError extends Error {}

/** The bytes may be valid, but encode a type or a feature that Slotkeep does not implement. */
export class UnsupportedError extends FormatError {
  constructor(feature: string) {
    super(`Slotkeep does not support ${feature}`);
  }
}

const UNSUPPORTED_VALKEY_TYPES = new Map([[23, 'path hashes']]);
const UNSUPPORTED_REDIS_TYPES = new Map([
  [28, 'arrays'],
  [36, 'GCRA rate limiters'],
  [Opcode.Extension, 'module metadata on a key'],
]);

export function createUnsupportedTypeError(rdbType: number, version: number): UnsupportedError {
  const typeName = (isValkeyDialect(version) ? UNSUPPORTED_VALKEY_TYPES : UNSUPPORTED_REDIS_TYPES).get(rdbType);
  const typeByte = `type ${rdbType} of RDB version ${version}`;
  return new UnsupportedError(typeName === undefined ? typeByte : `${typeName} (${typeByte})`);
}

/** The collection has no elements. Old servers saved such keys, and a file's loader skips them. */
export class EmptyCollectionError extends FormatError {
  constructor() {
    super('a collection is empty');
  }
}

export function checkFormat(condition: boolean, errorMessage: string): asserts condition {
  if (!condition) throw new FormatError(errorMessage);
}
