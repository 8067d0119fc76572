// Drives bench.sv: a few cycles of reset, and then the clock until the program ends.
#include "Vbench.h"

int main()
{
    Vbench bench;
    for (long edge = 0; !Verilated::gotFinish(); edge++) {
        bench.running = edge == 0 || edge > 8; // The reset acts on its falling edge.
        bench.clock = edge % 2;
        bench.eval();
    }
}
