/* A plugin for QEMU, built for the host, that adds up the price of every instruction that runs.
 *
 * It reads prices.bin, which mcuplan/verification/cycles.py writes. It counts from an instruction that is marked as a
 * start to one that is marked as a stop, and adds each such count to cycles.bin. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The part of QEMU's plugin interface that is needed here. Few distributions ship its header. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *, void (*callback)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(
    struct qemu_plugin_insn *, void (*callback)(unsigned, uint32_t, uint64_t, void *), int, int, void *);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
unsigned qemu_plugin_mem_size_shift(uint32_t access);

int qemu_plugin_version = PLUGIN_VERSION;

/* prices.bin holds one `struct chip`, then a `struct price` for each instruction, in the order of their addresses. */
static struct chip {
    uint32_t flash_start, flash_bytes, wait_states, line_bytes, code_cache_bytes, data_cache_bytes, shares_cache;
    uint32_t prefetches, splits_unaligned_access, instructions;
} chip;

enum { START = 1, STOP = 2 };

static struct price {
    uint32_t address;
    uint16_t bytes, in_sequence, after_branch, refill, marks, unused;
} *prices;

/* Instructions that QEMU runs without a branch between them. */
struct block {
    size_t count;
    struct price prices[];
};

/* It holds any lines of the flash, and evicts the one that was used longest ago. */
struct cache {
    uint64_t *last_use; /* for each line of the flash; 0 if it is not held */
    uint32_t *held, count, capacity;
};

#define NO_LINE UINT32_MAX

static struct cache code_cache, data_cache;
static uint64_t cycles, counted_from, uses, prefetch_done;
static uint32_t running_line = NO_LINE, prefetched_line = NO_LINE;
static struct price previous;
static int is_counting;
static FILE *counts;

static int create_cache(struct cache *cache, uint32_t bytes)
{
    cache->capacity = bytes / chip.line_bytes;
    cache->held = calloc(cache->capacity + 1, sizeof *cache->held);
    cache->last_use = calloc(chip.flash_bytes / chip.line_bytes + 2, sizeof *cache->last_use);
    return cache->held && cache->last_use;
}

/* Whether the line was in the cache. Afterwards it is. */
static int hits(struct cache *cache, uint32_t line)
{
    const int is_hit = cache->last_use[line] != 0;
    if (!cache->capacity) {
        return 0;
    }
    if (!is_hit && cache->count < cache->capacity) {
        cache->held[cache->count++] = line;
    } else if (!is_hit) {
        uint32_t *oldest = cache->held;
        for (uint32_t *held = oldest; held < cache->held + cache->count; held++) {
            oldest = cache->last_use[*held] < cache->last_use[*oldest] ? held : oldest;
        }
        cache->last_use[*oldest] = 0;
        *oldest = line;
    }
    cache->last_use[line] = ++uses;
    return is_hit;
}

static uint32_t line_of(uint32_t address)
{
    return address - chip.flash_start < chip.flash_bytes ? (address - chip.flash_start) / chip.line_bytes : NO_LINE;
}

static void fetch_code(uint32_t line)
{
    if (line == running_line || line == NO_LINE) {
        return;
    }
    running_line = line;
    if (!hits(&code_cache, line)) {
        if (line != prefetched_line) {
            cycles += chip.wait_states;
        } else if (cycles < prefetch_done) {
            cycles = prefetch_done;
        }
    }
    if (chip.prefetches) {
        prefetched_line = line + 1;
        prefetch_done = cycles + chip.wait_states + 1;
    }
}

static void read_data(uint32_t line)
{
    if (line != NO_LINE && !hits(chip.shares_cache ? &code_cache : &data_cache, line)) {
        cycles += chip.wait_states;
    }
}

static void on_access(unsigned core, uint32_t access, uint64_t address, void *unused)
{
    (void)core, (void)unused;
    if (!is_counting) {
        return;
    }
    const uint32_t bytes = 1u << qemu_plugin_mem_size_shift(access);
    if (chip.splits_unaligned_access && bytes <= 4 && address % bytes) {
        /* A word at an odd address goes over the bus as a byte, a halfword and a byte; all else in two parts. */
        cycles += bytes == 4 && address % 2 ? 2 : 1;
    }
    if (chip.wait_states) {
        const uint32_t first = line_of((uint32_t)address), last = line_of((uint32_t)address + bytes - 1);
        read_data(first);
        read_data(last == first ? NO_LINE : last);
    }
}

static void on_block(unsigned core, void *data)
{
    (void)core;
    const struct block *block = data;
    for (const struct price *price = block->prices; price < block->prices + block->count; price++) {
        const int is_after_branch = price->address != previous.address + previous.bytes;
        cycles += is_counting && is_after_branch ? previous.refill : 0;
        previous = *price;
        if (price->marks & STOP && is_counting) {
            const uint64_t count = cycles - counted_from;
            fwrite(&count, sizeof count, 1, counts);
            fflush(counts);
            is_counting = 0;
        }
        if (price->marks & START) {
            counted_from = cycles;
            is_counting = 1;
        }
        if (is_counting && chip.wait_states) {
            fetch_code(line_of(price->address));
            fetch_code(line_of(price->address + price->bytes - 1));
        }
        cycles += !is_counting ? 0 : is_after_branch ? price->after_branch : price->in_sequence;
    }
}

static int compare_addresses(const void *key, const void *entry)
{
    const uint32_t wanted = *(const uint32_t *)key, address = ((const struct price *)entry)->address;
    return (wanted > address) - (wanted < address);
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *translated)
{
    (void)id;
    const size_t count = qemu_plugin_tb_n_insns(translated);
    struct block *block = malloc(sizeof *block + count * sizeof *block->prices);
    if (!block) {
        abort();
    }
    block->count = count;
    for (size_t i = 0; i < count; i++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(translated, i);
        const uint32_t address = (uint32_t)qemu_plugin_insn_vaddr(instruction);
        const struct price *found = bsearch(&address, prices, chip.instructions, sizeof *prices, compare_addresses);
        /* The disassembler misses only code that was written as data. */
        block->prices[i] = found ? *found : (struct price){address, 2, 1, 1, 0, 0, 0};
        if (chip.wait_states || chip.splits_unaligned_access) {
            qemu_plugin_register_vcpu_mem_cb(instruction, on_access, NO_REGISTERS, READS_AND_WRITES, NULL);
        }
    }
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_block, NO_REGISTERS, block);
}

/* Any argument asks only whether this QEMU can load the plugin. */
int qemu_plugin_install(uint64_t id, const void *information, int argument_count, char **arguments)
{
    (void)information, (void)arguments;
    if (argument_count) {
        _Exit(0);
    }
    FILE *file = fopen("prices.bin", "rb");
    if (!file || fread(&chip, sizeof chip, 1, file) != 1) {
        return 1;
    }
    prices = calloc(chip.instructions, sizeof *prices);
    if (!prices || fread(prices, sizeof *prices, chip.instructions, file) != chip.instructions) {
        return 1;
    }
    fclose(file);
    counts = fopen("cycles.bin", "wb");
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return !(counts && create_cache(&code_cache, chip.code_cache_bytes) && create_cache(&data_cache, chip.data_cache_bytes));
}
