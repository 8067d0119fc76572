/* From sound to word. Every 20 ms, a run turns the new samples into features and says whether a word has just ended. */
#include "microphone.h"
#include "platform.h"
#include "words.h"

WORDS_ALIGNED static uint8_t arena[WORDS_ARENA_BYTES], state[WORDS_STATE_BYTES];
static words_memory memory = {.arena = arena, .state = state};

enum { DEAF_STEPS = 15 };
static const char *const names[WORDS_OUTPUT_0_COUNT] = {"", " up", " down", " trill"};

int main(void)
{
    int deaf_for = 0; /* A word is heard for several steps in a row, and must be reported once. */
    if (words_init(&memory) != WORDS_OK) {
        platform_fail("the model cannot start");
    }
    platform_print("heard:");
    while (microphone_read(words_input_0(&memory), WORDS_INPUT_0_COUNT)) {
        if (words_run(&memory) != WORDS_OK) {
            continue; /* WORDS_WAITING: there is no new answer. */
        }
        deaf_for -= deaf_for > 0;
        for (int word = 1; word < WORDS_OUTPUT_0_COUNT && !deaf_for; word++) {
            if ((words_output_0(&memory)[word] - WORDS_OUTPUT_0_ZERO_POINT) * WORDS_OUTPUT_0_SCALE > 0.9f) {
                platform_print(names[word]);
                deaf_for = DEAF_STEPS;
            }
        }
    }
    platform_print(", and no more\n");
    return 0;
}
