package snowflaked;

/** Numbers of a very busy sequence that one thread has to itself, so that it needs no look-up or atomic add for each. */
final class Portion {
    private static final int MAX_SIZE = 1024;

    private String name;
    private Block block;
    private long next;
    private long end;
    private int size;

    /** Returns the next number if it holds one of this sequence, or {@link Block#NONE}. */
    long take(String wanted) {
        return isInUse() && name.equals(wanted) ? next++ : Block.NONE;
    }

    /** What is left when the block's youth ends becomes a gap. */
    boolean isInUse() {
        return next < end && block.isYoung();
    }

    /** Takes a new part of a portioned block, and returns its first number or {@link Block#NONE}. */
    long renew(String sequence, Block from) {
        // It grows only when it is used up, so a thread leaves about as many numbers at most as it has used.
        size = next >= end ? Math.min(2 * size + 1, MAX_SIZE) : 1;
        name = sequence;
        block = from;
        long index = from.reserve(size);
        long first = from.get(index);
        next = first + 1;
        end = first + from.countFrom(index, size);
        return first;
    }
}
