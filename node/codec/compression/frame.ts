/** Types that the decoders of compressed frames share. */

/**
 * Yields the number of bytes that it needs next, and is resumed with exactly that many. Returns at the end of the
 * frame.
 */
export type FrameDecoder = AsyncGenerator<number, void, Buffer>;

/** Receives decompressed bytes, which stay valid until the promise settles. */
export type Output = (chunk: Buffer) => Promise<void>;
