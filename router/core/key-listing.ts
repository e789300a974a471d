/**
 * SCAN, KEYS and DBSIZE over a Slotkeep cluster.
 *
 * They are sent as `SCAN cursor ROUTE ...`, which covers slots instead of nodes and is redirected like a key. A stale
 * slot map, a failover or a migration therefore skips no slot. The cursor is the nodes' own, so no state is kept here.
 */
import { Buf } from '../../node/protocol/bytes.ts';
import { parseHeaderLength } from '../../node/protocol/reply-framer.ts';
import { CURSOR_SLOT_STRIDE, getCursorSlot, getSlotTag } from '../../node/protocol/scan-routing.ts';
import { SLOT_COUNT } from '../../node/protocol/slot.ts';
import type { Backend } from './backend.ts';
import {
  type Argument,
  concatArrays,
  decodeReply,
  encodeArray,
  encodeCommands,
  encodeResp,
  splitArray,
} from './codec.ts';
import { isSuccess, type Outcome } from './request.ts';

/** DBSIZE lists the keys of a migrating slot up to this count, so that a key on both nodes counts once. */
const MAX_LISTED_KEYS = 100_000;
const CURSOR_POSITIONS = SLOT_COUNT * CURSOR_SLOT_STRIDE;

interface SlotRange {
  readonly first: number;
  last: number;
}

interface Page {
  readonly cursor: number;
  /** RESP bytes: an array of keys, or a key count. */
  readonly body: Buf;
}

/** Aborts a listing whose page request failed. */
class PageError extends Error {
  readonly outcome: Outcome;

  constructor(outcome: Outcome) {
    super('A page of a key listing failed.');
    this.outcome = outcome;
  }

  /** True if the user may not run SCAN, or the node does not support ROUTE. */
  get isUnsupported(): boolean {
    return this.outcome instanceof Buf && /^-(NOPERM|ERR (syntax|unknown))/.test(this.outcome.bytes.toString());
  }
}

function rethrowUnlessPageError(error: unknown): PageError {
  if (error instanceof PageError) return error;
  throw error;
}

export function encodePage(cursor: number | bigint, keys: Buffer): Buf {
  return encodeArray([encodeResp((writer) => writer.bulkText(String(cursor))).bytes, keys]);
}

export class KeyListing {
  private readonly backend: Backend;
  private readonly send: (slot: number, bytes: Buf) => Promise<Outcome>;

  constructor(backend: Backend, send: (slot: number, bytes: Buf) => Promise<Outcome>) {
    this.backend = backend;
    this.send = send;
  }

  async scan(inputCursor: bigint, options: string[]): Promise<Outcome> {
    const { owners } = this.backend.map;
    let cursor = Number(BigInt.asUintN(53, inputCursor));
    const slot = getCursorSlot(cursor);
    if (owners[slot] === undefined) await this.backend.refresh();
    if (owners[slot] === undefined) {
      const ownedSlot = owners.findIndex((owner, index) => index > slot && owner !== undefined);
      if (ownedSlot < 0) return encodePage(0, encodeArray([]).bytes);
      cursor = ownedSlot * CURSOR_SLOT_STRIDE;
    }
    try {
      const page = await this.readPage(cursor, SLOT_COUNT - 1, options).catch((error) => {
        if (!rethrowUnlessPageError(error).isUnsupported) throw error;
        return this.readUnroutedPage(cursor, options);
      });
      return encodePage(page.cursor, page.body.bytes);
    } catch (error) {
      return rethrowUnlessPageError(error).outcome;
    }
  }

  /** Runs KEYS. Resolves to undefined if the caller must query each primary instead. */
  listKeys(pattern: string): Promise<Outcome | undefined> {
    return this.readAllRanges(
      // A pattern with a hash tag reads one slot only.
      ['KEYS', '{permission}'],
      (range) => this.listRange(range, ['MATCH', pattern]),
      concatArrays,
    );
  }

  /** Runs DBSIZE. Resolves to undefined if the caller must query each primary instead. */
  countKeys(): Promise<Outcome | undefined> {
    return this.readAllRanges(
      ['DBSIZE'],
      (range) => this.countRange(range),
      (counts) => encodeResp((writer) => writer.integer(counts.reduce((a, b) => a + b, 0))),
    );
  }

  /** `permissionCheck` is the command that the client sent, so that its ACL rule applies. */
  private async readAllRanges<Result>(
    permissionCheck: string[],
    readRange: (range: SlotRange) => Promise<Result>,
    merge: (results: Result[]) => Buf,
  ): Promise<Outcome | undefined> {
    const { map } = this.backend;
    if (map.owners.includes(undefined)) await this.backend.refresh();
    const [permissionOutcome, results] = await Promise.all([
      this.send(map.defaultSlot, encodeCommands([permissionCheck])),
      Promise.all(this.getOwnedRanges().map(readRange)).catch(rethrowUnlessPageError),
    ]);
    if (!isSuccess(permissionOutcome)) return permissionOutcome;
    if (!(results instanceof PageError)) return merge(results);
    return results.isUnsupported ? undefined : results.outcome;
  }

  private async listRange({ first, last }: SlotRange, options: string[]): Promise<Buf> {
    const pages: Buf[] = [];
    /** The keys found at the source of a migration, which its target may return too. */
    const sourceKeys = new Set<string>();
    const isNewKey = (key: Buffer) => !sourceKeys.has(key.toString('latin1'));
    let cursor = first * CURSOR_SLOT_STRIDE;
    do {
      const page = await this.readPage(cursor, last, [...options, 'COUNT', Number.MAX_SAFE_INTEGER]);
      const keys = sourceKeys.size === 0 ? page.body : encodeArray(splitArray(page.body).filter(isNewKey));
      if (isSameSlot(cursor, page)) for (const key of splitArray(keys)) sourceKeys.add(key.toString('latin1'));
      pages.push(keys);
      cursor = page.cursor;
    } while (cursor !== 0);
    return concatArrays(pages);
  }

  private async countRange({ first, last }: SlotRange): Promise<number> {
    let keyCount = 0;
    let cursor = first * CURSOR_SLOT_STRIDE;
    do {
      const page = await this.readPage(cursor, last, ['COUNTONLY']);
      const pageCount = Number(decodeReply(page.body));
      const slot = getCursorSlot(cursor);
      if (isSameSlot(cursor, page)) {
        keyCount += await this.countMigratingSlot(slot, pageCount, page.cursor);
        cursor = slot === last ? 0 : (slot + 1) * CURSOR_SLOT_STRIDE;
      } else {
        keyCount += pageCount;
        cursor = page.cursor;
      }
    } while (cursor !== 0);
    return keyCount;
  }

  private async countMigratingSlot(slot: number, sourceCount: number, targetCursor: number): Promise<number> {
    let keyCount = sourceCount;
    for (let cursor = targetCursor; cursor !== 0;) {
      const page = await this.readPage(cursor, slot, ['COUNTONLY']);
      keyCount += Number(decodeReply(page.body));
      cursor = page.cursor;
    }
    if (keyCount > MAX_LISTED_KEYS) return keyCount;
    return parseHeaderLength((await this.listRange({ first: slot, last: slot }, [])).bytes, 0);
  }

  private readPage(cursor: number, lastSlot: number, options: Argument[]): Promise<Page> {
    const slot = getCursorSlot(cursor);
    return this.requestPage(slot, ['SCAN', cursor, 'ROUTE', getSlotTag(slot), lastSlot, ...options]);
  }

  /**
   * Fallback for a node that does not support ROUTE, as during a rolling upgrade: the slot map bounds the page instead.
   */
  private async readUnroutedPage(cursor: number, options: string[]): Promise<Page> {
    const slot = getCursorSlot(cursor);
    const page = await this.requestPage(slot, ['SCAN', cursor, ...options]);
    const last = this.getOwnedRanges().find((range) => range.last >= slot)?.last ?? slot;
    if (page.cursor !== 0 && getCursorSlot(page.cursor) <= last) return page;
    return { ...page, cursor: ((last + 1) * CURSOR_SLOT_STRIDE) % CURSOR_POSITIONS };
  }

  private async requestPage(slot: number, argv: Argument[]): Promise<Page> {
    const outcome = await this.send(slot, encodeCommands([argv], 'latin1'));
    if (!isSuccess(outcome)) throw new PageError(outcome);
    const [cursor, body] = splitArray(outcome).map((bytes) => new Buf(bytes));
    return { cursor: Number(decodeReply(cursor)), body };
  }

  /** Returns the maximal ranges of consecutive slots that have the same owner. */
  private getOwnedRanges(): SlotRange[] {
    const { owners } = this.backend.map;
    const ranges: SlotRange[] = [];
    for (let slot = 0; slot < SLOT_COUNT; slot++) {
      if (owners[slot] === undefined) continue;
      if (slot > 0 && owners[slot] === owners[slot - 1]) ranges[ranges.length - 1].last = slot;
      else ranges.push({ first: slot, last: slot });
    }
    return ranges;
  }
}

/**
 * Returns true if `page` ends in the slot of `cursor`. For a page without a COUNT limit, that slot is migrating key by
 * key.
 */
function isSameSlot(cursor: number, page: Page): boolean {
  return page.cursor !== 0 && getCursorSlot(page.cursor) === getCursorSlot(cursor);
}
