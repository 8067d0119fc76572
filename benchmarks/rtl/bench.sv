// One core, chosen by the macro IBEX, with 4 MiB of memory that answers every request in the next cycle.
// The program comes from memory.hex. Each store to the last word prints the cycle, and a store of 0 ends the run.
module bench (input logic clock, input logic running);
  logic [31:0] memory[1 << 20];
  initial $readmemh("memory.hex", memory);

  logic fetches, fetched, accesses, accessed, writes;
  logic [3:0] lanes;
  logic [31:0] code_address, code, address, loaded, stored;
  longint cycle = 0;

  always_ff @(posedge clock) begin
    cycle <= cycle + 1;
    {fetched, accessed} <= {fetches, accesses};
    {code, loaded} <= {memory[code_address[21:2]], memory[address[21:2]]};
    if (running && accesses && writes) begin
      for (int lane = 0; lane < 4; lane++) if (lanes[lane]) memory[address[21:2]][8*lane+:8] <= stored[8*lane+:8];
      if (&address[21:2]) $display("cycle %0d", cycle);
      if (&address[21:2] && stored == 0) $finish;
    end
  end

`define BUSES .clk_i(clock), .rst_ni(running), \
    .instr_req_o(fetches), .instr_gnt_i(1'b1), .instr_rvalid_i(fetched), .instr_addr_o(code_address), \
    .instr_rdata_i(code), .data_req_o(accesses), .data_gnt_i(1'b1), .data_rvalid_i(accessed), .data_we_o(writes), \
    .data_be_o(lanes), .data_addr_o(address), .data_wdata_o(stored), .data_rdata_i(loaded)

`ifdef IBEX
  // Its default parameters are the small configuration. It starts 0x80 bytes after its boot address.
  logic [4:0] a, b, target;
  logic [31:0] a_value, b_value, result;
  logic has_result;
  ibex_core core (
      `BUSES, .boot_addr_i(0), .fetch_enable_i(ibex_pkg::IbexMuBiOn),
      .rf_raddr_a_o(a), .rf_raddr_b_o(b), .rf_waddr_wb_o(target), .rf_we_wb_o(has_result),
      .rf_rdata_a_ecc_i(a_value), .rf_rdata_b_ecc_i(b_value), .rf_wdata_wb_ecc_o(result));
  ibex_register_file_ff registers (
      .clk_i(clock), .rst_ni(running), .raddr_a_i(a), .raddr_b_i(b), .waddr_a_i(target), .we_a_i(has_result),
      .rdata_a_o(a_value), .rdata_b_o(b_value), .wdata_a_i(result));
`else
  cv32e40p_core core (`BUSES, .boot_addr_i('h80), .fetch_enable_i(1'b1));
`endif
endmodule
